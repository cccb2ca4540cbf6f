"""The baseline as readers see it: no probe, no write, and no exception."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.core.exceptions import SynchronousOnlyOperation
from django.utils.translation import gettext as _

from envhealth.conf import conf, unused_redis_aliases
from envhealth.core import conditions, ranges, stages
from envhealth.core.inputs import Silence
from envhealth.core.marker import Marker
from envhealth.core.state import Condition, Range, State, undelivered
from envhealth.infra import clock, redis
from envhealth.infra.db import retrying
from envhealth.infra.errors import describe
from envhealth.markers import system
from envhealth.markers.builtin import POSTGRES, REDIS
from envhealth.markers.habitat import Habitat
from envhealth.markers.registry import Registry
from envhealth.store import baseline, history, payload, silences
from envhealth.store.baseline import Copy, Kind, NewerFormatError

STALE_AFTER = 15 * 60


@dataclass
class Status:
    state: State = field(default_factory=lambda: State(markers={}))
    place: str = ""
    kind: Kind | None = None
    errors: list[str] = field(default_factory=list)
    refusal: NewerFormatError | None = None
    silence: Silence | None = None  # only while it lasts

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

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """By key, for the markers that have one."""
        tracks = self.state.tracks.items()
        found = {key: t.habit and ranges.of(self.registry[key], t) for key, t in tracks}
        return {key: ends for key, ends in found.items() if ends}

    def holds(self, key: str, ends: Sequence[str], value: object) -> bool:
        """Whether a range of that marker, present or earlier, holds the value."""
        bands = self.registry[key].bands
        return bands is not None and bands.holds(ends, value)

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
        return list(payload.build(undelivered(self.state), self.state.markers)["changes"])

    @property
    def may_try_redis(self) -> bool:
        return conf.cache is not None and not self._is_away(REDIS)

    @property
    def redis_fails(self) -> bool:
        return self.state.markers.get(REDIS.key) == REDIS.failed

    @property
    def database_away(self) -> bool:
        return self._is_away(POSTGRES)

    def consider(self, copy: Copy | None) -> None:
        ours = Copy(self.kind, self.state) if self.kind else None
        if copy and copy is baseline.newest([ours, copy]):
            self.state, self.kind, self.place = copy.state, copy.kind, baseline.place(copy.kind)

    def _is_away(self, server: Marker) -> bool:
        """Whether the last tick could not reach it. That is not trusted once ticks have stopped."""
        last = self.state.last_tick
        return last is not None and server.key in last.unreachable and not self.stale


def read_status(*, local_only: bool = False, or_history: bool = False) -> Status:
    """`or_history` lets the database's latest revision stand in when there is no copy."""
    status = Status()
    silent: list[Silence | None] = []
    for kind in baseline.LOCAL:
        with _noting(status, kind):
            status.consider(baseline.read(kind))
    with suppress(OSError):
        silent.append(silences.in_home())
    if not local_only and status.may_try_redis:
        with _noting(status, "redis"):
            silence, data = redis.briefly(lambda c: (silences.in_redis(c), baseline.get(c)))
            silent.append(silence)
            status.consider(baseline.parse("redis", data))
    if or_history and not status.kind and not status.refusal:
        with _noting(status, "history"):
            state = retrying(history.latest)
            status.consider(Copy("history", state) if state else None)
    status.silence = silences.active(silent)
    return status


@contextmanager
def _noting(status: Status, kind: Kind) -> Iterator[None]:
    try:
        yield
    except NewerFormatError as error:
        status.refusal = error
        status.errors.append(str(error))
    except SynchronousOnlyOperation:
        raise
    except Exception as error:
        facts = {"place": baseline.place(kind), "cause": describe(error)}
        status.errors.append(_("Cannot read %(place)s: %(cause)s") % facts)


def environment_status() -> dict[str, Any]:
    """The stored baseline and the last tick's findings. It needs no database."""
    return status_as_dict(read_status())


def status_as_dict(known: Status) -> dict[str, Any]:
    state = known.state
    return {
        "instance": conf.instance,
        "markers": dict(state.markers),
        "stored_in": known.kind,
        "location": known.place or None,
        "revision": state.revision,
        "last_tick": _time(known.checked_at),
        "stale": known.stale,
        "conditions": [
            {
                "key": key,
                "value": found.value,
                "level": found.level,
                "since": _time(found.since),
                "reading": payload.raw_reading(state.markers[key], state.track(key).reading),
                "cause": found.cause,
            }
            for key, found in known.conditions.items()
        ],
        "critical": known.critical,
        "unstable": state.unstable,
        "ranges": {key: list(ends) for key, ends in known.ranges.items()},
        "silence": known.silence and _silence(known.silence),
        "held": known.held,
        "problems": all_problems(known),
        "blindness": blindness_warnings(state),
    }


def all_problems(known: Status) -> list[str]:
    return [*known.problems, *filter(None, [unsavable(known)])]


def unsavable(known: Status) -> str:
    """A tick that cannot save cannot store that fact either, so HOME is tried here."""
    cause = "" if known.kind == "redis" else system.why_unwritable()
    return cause and _("The baseline cannot be saved: %s") % cause


def _silence(silence: Silence) -> dict[str, Any]:
    keys = None if silence.keys is None else list(silence.keys)
    return {"until": _time(silence.until), "keys": keys, "reason": silence.reason}


def _time(moment: int | None) -> str | None:
    return None if moment is None else clock.iso(moment)


def blindness_warnings(state: State) -> list[str]:
    """Each names its remedy."""
    found = []
    if not Habitat().is_known():
        found.append(
            _(
                "No habitat is registered, so its memory and its death go unseen. "
                "Call register_habitat() in it, or set PIDFILE."
            )
        )
    if rivals := stages.alternating_hosts(state.hosts, clock.now()):
        found.append(
            _(
                "The hosts %(one)s and %(other)s are taking turns under one instance. "
                "Give each its own INSTANCE."
            )
            % {"one": rivals[0], "other": rivals[1]}
        )
    found += [
        _("The cache %s looks like Redis, but is not used. Name it in CACHE, or set that to None.")
        % alias
        for alias in unused_redis_aliases()
    ]
    return found
