"""The stored state as its readers see it.

Reading runs no probe, writes nothing and never raises.
"""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import psutil
from msgspec.structs import asdict

from envhealth.conf import conf
from envhealth.core import conditions, incidents, ranges
from envhealth.core.fields import Level
from envhealth.core.inputs import TickInput
from envhealth.core.marker import Marker
from envhealth.core.phrases import Trouble
from envhealth.core.silences import Silence
from envhealth.core.state import INBOX, Condition, IncidentState, Range, State, rank, undelivered
from envhealth.core.tracked import Tracked
from envhealth.infra import clock, redis
from envhealth.infra.errors import describe
from envhealth.markers.calls.markers import CALL
from envhealth.markers.processes import unseen
from envhealth.markers.registry import Registry
from envhealth.markers.servers import POSTGRES, REDIS
from envhealth.store import payload
from envhealth.store.baseline import Copies, Kind
from envhealth.store.payload import Payload
from envhealth.words import states


class ConditionRow(Condition, frozen=True, kw_only=True):
    """A condition, ready for the prompt, the context, the status command and the admin."""

    marker: Marker
    number: float | None  # the number behind its band

    @property
    def reading(self) -> str:
        """The number as text, such as `712 MiB left`."""
        return states.reading(self.marker, self.number)

    @property
    def advice(self) -> str:
        return states.advice(self.marker, self.value)


@dataclass
class Status:
    """The newest copy of the state, where it came from, and any errors in reading the copies."""

    state: State = field(default_factory=lambda: State(markers={}))
    copies: Copies = field(default_factory=Copies)
    kind: Kind | None = None
    errors: list[str] = field(default_factory=list)
    has_wrong_setting: bool = False  # so that no store can be found
    silences: list[Silence] = field(default_factory=list)  # the one that ends last is last
    # What `with_restarts` has added: the keys of the processes, and the ids of their incidents.
    restarted: list[str] = field(default_factory=list)
    just_closed: list[str] = field(default_factory=list)
    ignored: Collection[str] = field(default_factory=lambda: conf.ignore)

    @property
    def place(self) -> str:
        return self.copies.place(self.kind) if self.kind else ""

    @cached_property
    def registry(self) -> Registry:
        registry = Registry()
        registry.fit_to(self.state.markers)
        registry.add_observed(self.state.observed)
        return registry

    @cached_property
    def incidents(self) -> list[IncidentState]:
        """The open ones and those of the last 7 days, newest first."""
        return [i for i in incidents.recent(self.state, clock.now()) if i.key not in self.ignored]

    @property
    def ended(self) -> list[IncidentState]:
        """Those that are over, without the restarts that a crash loop's incident counts."""
        return [i for i in self.incidents if i.ended_at is not None and not i.is_counted_elsewhere]

    def tracked(self, key: str) -> Tracked | None:
        """The call or the job whose status this marker gives, if it does."""
        name = key.removesuffix(CALL)
        return self.state.observed.tracked.get(name) if name != key else None

    @property
    def jobs(self) -> dict[str, Tracked]:
        return {name: known for name, known in self.state.observed.tracked.items() if known.is_job}

    @property
    def checked_at(self) -> int | None:
        return self.state.last_tick.at if self.state.last_tick else None

    @property
    def last_notice_ref(self) -> str | None:
        """The last notice that this copy knows of: empty for none, and None if it cannot say."""
        return "" if self.kind is None else self.state.last_notice_ref

    @property
    def stale(self) -> bool:
        at = self.checked_at
        return at is not None and clock.now() - at > incidents.LONGEST_PAUSE

    @cached_property
    def conditions(self) -> dict[str, ConditionRow]:
        """By key, the worst first."""
        return {
            key: ConditionRow(
                **asdict(found),
                marker=self.registry[key],
                number=self.state.marker_state(key).reading,
            )
            for key, found in conditions.current(self.state).items()
            if key not in self.ignored
        }

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """The usual range of each marker that has one."""
        return {
            key: ends
            for key, stored in self.state.marker_states.items()
            if stored.range_stats
            and (ends := ranges.range_of(self.registry[key], stored.range_stats))
        }

    @cached_property
    def troubled(self) -> dict[str, Level]:
        """The level of what is wrong, by key, the worst first.

        An unstable marker counts even while it is fine, and has its incident's level.
        """
        found = {key: row.level for key, row in self.conditions.items()}
        opened = self.state.open_incidents
        found |= {key: opened[key].level for key in self.state.unstable if key in opened}
        return dict(sorted(found.items(), key=lambda item: -rank(item[1])))

    def trouble(self, key: str) -> Trouble:
        """What is wrong with a marker in `troubled`."""
        incident, row = self.state.open_incidents.get(key), self.conditions.get(key)
        # What is said of an unstable marker must not alter with each flip. But nothing matters
        # more than that a process is down now.
        is_down = row is not None and row.marker.is_process
        if incident and key in self.state.unstable and not is_down:
            return Trouble(
                incident.value,
                incident.level,
                incident.cause,
                incident.missing,
                incident.started_at,
                is_unstable=True,
            )
        row = self.conditions[key]
        return Trouble(
            row.value,
            row.level,
            row.cause,
            row.missing,
            row.since,
            row.number,
            is_last_known=row.last_known,
            values=self.state.markers,
        )

    def say_trouble(self, key: str, today: date | None = None, *, public: bool = False) -> str:
        """`critical: Redis is unavailable (since 13:10).`"""
        trouble = self.trouble(key)
        said = states.present(self.registry[key], trouble, today, public=public)
        return states.standing(trouble.level, said.text)

    def holds(self, key: str, ends: Sequence[str], value: object) -> bool:
        """Whether the value lies within `ends`, a current or earlier range of that marker."""
        bands = self.registry[key].bands
        return bands is not None and bands.holds(ends, value)

    @property
    def critical(self) -> list[str]:
        return [key for key, found in self.conditions.items() if found.level == "critical"]

    @property
    def problems(self) -> list[str]:
        return self.problems_besides(())

    def problems_besides(self, keys: Collection[str]) -> list[str]:
        """Without those that are about these markers."""
        stored = self.state.last_tick.problems if self.state.last_tick else {}
        known = {"inbox" if key == INBOX else f"marker {key}" for key in keys}
        return [*(text for subject, text in stored.items() if subject not in known), *self.errors]

    @property
    def held(self) -> Payload:
        """The changes that have not reached the inbox yet."""
        return payload.build(undelivered(self.state), self.state.markers)

    @property
    def may_try_redis(self) -> bool:
        return conf.cache is not None and not self._was_unreachable(REDIS)

    @property
    def redis_fails(self) -> bool:
        return self.state.markers.get(REDIS.key) == REDIS.failed

    @property
    def database_unreachable(self) -> bool:
        return self.has_wrong_setting or self._was_unreachable(POSTGRES)

    def _was_unreachable(self, server: Marker) -> bool:
        """Whether the last tick could not reach the server. A stale tick does not count."""
        last = self.state.last_tick
        return last is not None and server.key in last.unreachable and not self.stale


def read_status(*, local_only: bool = False, or_database: bool = False) -> Status:
    """`local_only` skips Redis. `or_database` also reads the database's copy, if need be."""
    if errors := conf.fatal_errors():
        return Status(errors=list(map(describe, errors)), has_wrong_setting=True)
    copies = Copies()
    copies.read_home()
    status = status_of(copies)
    if not local_only and status.may_try_redis:
        copies.read_redis(redis.with_short_timeout)
        status = status_of(copies)
    if or_database and (status.kind is None or status.stale) and not copies.refusal:
        copies.read_database()
        return status_of(copies)
    return status


def with_restarts(status: Status) -> Status:
    """The status with the starts that have happened since the last tick."""
    with suppress(OSError, psutil.Error):
        if started := unseen.starts(status.state):
            inputs = TickInput(
                now=clock.now(),
                identity="",
                markers=status.registry,
                observations={},
                ignored=status.ignored,
                silences=status.silences,
            )
            state = unseen.with_starts(status.state, started, inputs)
            closed = [i.id for i in state.incidents if i not in status.state.incidents]
            return dataclasses.replace(
                status, state=state, restarted=list(started), just_closed=closed
            )
    return status


def status_of(copies: Copies) -> Status:
    status = Status(
        copies=copies,
        errors=[copies.describe_error(kind) for kind in copies.errors],
        silences=copies.silences.active(clock.now()),
    )
    if kind := copies.newest:
        status.state, status.kind = copies.found[kind], kind
    return status
