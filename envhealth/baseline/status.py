"""The baseline as readers see it: no probe, no write, and no exception."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.utils.translation import gettext as _

from envhealth import clock
from envhealth.baseline import copies
from envhealth.baseline.codec import NewerFormatError
from envhealth.baseline.copies import Copy, Kind
from envhealth.conf import conf
from envhealth.core import conditions
from envhealth.core.changes import untold
from envhealth.core.state import Condition, State
from envhealth.errors import describe
from envhealth.inbox import payload
from envhealth.markers.registry import Registry

STALE_AFTER = 15 * 60


@dataclass
class Status:
    state: State = field(default_factory=lambda: State(markers={}))
    place: str = ""
    kind: Kind | None = None
    errors: list[str] = field(default_factory=list)
    refusal: NewerFormatError | None = None

    @cached_property
    def registry(self) -> Registry:
        return Registry()

    @property
    def checked_at(self) -> int | None:
        return self.state.last_tick.at if self.state.last_tick else None

    @property
    def stale(self) -> bool:
        return self.checked_at is not None and clock.now() - self.checked_at > STALE_AFTER

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """By key, the worst first. `state.track(key).reading` is the number behind one."""
        found = conditions.present(self.state, self.registry)
        return {key: condition for key, condition in found.items() if key not in conf.ignore}

    @property
    def critical(self) -> list[str]:
        return [key for key, found in self.conditions.items() if found.level == "critical"]

    @property
    def problems(self) -> list[str]:
        return [
            *(self.state.last_tick.problems.values() if self.state.last_tick else ()),
            *self.errors,
        ]

    @property
    def held(self) -> list[dict[str, Any]]:
        return list(payload.build(untold(self.state), self.state.markers)["changes"])

    @property
    def may_try_redis(self) -> bool:
        return conf.cache is not None and not self.is_away("redis")

    def is_away(self, server: str) -> bool:
        """Whether the last tick could not reach it. That is not trusted once ticks have stopped."""
        last = self.state.last_tick
        return last is not None and server in last.unreachable and not self.stale


def read(*, local_only: bool = False) -> Status:
    status = Status()
    found: list[Copy | None] = []

    def consider(kind: Kind) -> None:
        try:
            found.append(copies.read(kind))
        except NewerFormatError as error:
            status.refusal = error
            status.errors.append(str(error))
        except Exception as error:
            facts = {"place": copies.place(kind), "cause": describe(error)}
            status.errors.append(_("Cannot read %(place)s: %(cause)s") % facts)
        else:
            if found[-1] and found[-1] is copies.newest(found):
                status.state, status.place, status.kind = found[-1].state, copies.place(kind), kind

    for kind in copies.LOCAL:
        consider(kind)
    if not local_only and status.may_try_redis:
        consider("redis")
    return status


def as_dict(status: Status) -> dict[str, Any]:
    state = status.state
    return {
        "instance": conf.instance,
        "markers": dict(state.markers),
        "stored_in": status.kind,
        "location": status.place or None,
        "revision": state.revision,
        "last_tick": None if status.checked_at is None else clock.iso(status.checked_at),
        "stale": status.stale,
        "conditions": [
            {
                "key": key,
                "value": found.value,
                "level": found.level,
                "since": None if found.since is None else clock.iso(found.since),
                "reading": payload.raw_reading(state.markers[key], state.track(key).reading),
                "cause": found.cause,
            }
            for key, found in status.conditions.items()
        ],
        "critical": status.critical,
        "unstable": state.unstable,
        "held": status.held,
        "problems": status.problems,
    }


def environment_status() -> dict[str, Any]:
    """The stored baseline and the last tick's findings, as plain data."""
    return as_dict(read())
