"""The stored state as its readers see it.

Reading runs no probe, writes nothing and never raises.
"""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from typing import Any

import psutil
from django.utils.translation import gettext as _
from msgspec.structs import asdict

from envhealth.conf import conf, unused_redis_aliases
from envhealth.core import conditions, incidents, ranges, stages
from envhealth.core.inputs import TickInput
from envhealth.core.marker import Marker, Trouble
from envhealth.core.silences import Silence
from envhealth.core.state import (
    Condition,
    IncidentState,
    Level,
    Range,
    State,
    Tracked,
    rank,
    undelivered,
)
from envhealth.infra import clock, redis
from envhealth.infra.errors import describe
from envhealth.markers import restarts, system
from envhealth.markers.builtin import POSTGRES, REDIS
from envhealth.markers.habitat import Habitat
from envhealth.markers.registry import Registry
from envhealth.store import payload
from envhealth.store.baseline import Copies, Kind, NewerFormatError
from envhealth.store.incidents import as_dict as incident_as_dict
from envhealth.store.payload import Payload
from envhealth.words import amounts, states
from envhealth.words.states import Sentence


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
    place: str = ""
    kind: Kind | None = None
    errors: list[str] = field(default_factory=list)
    refusal: NewerFormatError | None = None
    has_wrong_setting: bool = False  # so that no store can be found
    silences: list[Silence] = field(default_factory=list)  # the one that ends last is last
    restarted: list[str] = field(default_factory=list)  # see `with_restarts`
    ignored: Collection[str] = field(default_factory=lambda: conf.ignore)

    @cached_property
    def registry(self) -> Registry:
        registry = Registry()
        registry.fit_to(self.state.markers)
        registry.add_tracked(self.state.observed.tracked)
        return registry

    @cached_property
    def incidents(self) -> list[IncidentState]:
        """The open ones and those of the last 7 days, newest first."""
        return [i for i in incidents.recent(self.state, clock.now()) if i.key not in self.ignored]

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
        return (
            self.checked_at is not None and clock.now() - self.checked_at > incidents.LONGEST_PAUSE
        )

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
    def troubled(self) -> dict[str, tuple[Level, int | None]]:
        """The level and the start of what is wrong, by key, the worst first.

        An unstable marker counts even while it is fine, and has its incident's level.
        """
        opened = self.state.open_incidents
        found: dict[str, tuple[Level, int | None]] = {}
        for key in (*self.conditions, *(k for k in self.state.unstable if k in opened)):
            row, incident = self.conditions.get(key), opened.get(key)
            if incident:
                level = row.level if row and key not in self.state.unstable else incident.level
                found[key] = level, incident.started_at
            elif row:
                found[key] = row.level, row.since
        return dict(sorted(found.items(), key=lambda item: -rank(item[1][0])))

    def trouble(self, key: str, today: date | None = None, *, public: bool = False) -> Sentence:
        """What is wrong with a marker in `troubled`. An unstable one's flips do not alter it."""
        marker, incident = self.registry[key], self.state.open_incidents.get(key)
        level, began = self.troubled[key]
        row = self.conditions.get(key)
        if row and (marker.is_process or (marker.bands and key not in self.state.unstable)):
            level, began = row.level, row.since  # the sentence is about this level alone
        say = partial(states.present, marker, since=amounts.moment(began, today) if began else "")
        if incident and key in self.state.unstable and not (row and marker.is_process):
            what = say(
                Trouble(incident.value, level, incident.cause), is_unstable=True, public=public
            )
        else:
            row = self.conditions[key]
            trouble = Trouble(row.value, level, row.cause, self.state.markers)
            what = say(trouble, number=row.number, is_last_known=row.last_known, public=public)
        return states.standing(level, what)

    def holds(self, key: str, ends: Sequence[str], value: object) -> bool:
        """Whether the value lies within `ends`, a current or earlier range of that marker."""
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
    if not local_only and status_of(copies).may_try_redis:
        copies.read_redis(redis.with_short_timeout)
    status = status_of(copies)
    if or_database and (status.kind is None or status.stale) and not copies.refusal:
        copies.read_database()
        return status_of(copies)
    return status


def with_restarts(status: Status) -> Status:
    """The status with the starts that have happened since the last tick."""

    def inputs() -> TickInput:
        return TickInput(
            now=clock.now(),
            identity="",
            markers=status.registry,
            readings={},
            dev=conf.dev,
            ignored=status.ignored,
            silences=status.silences,
        )

    if status.state.markers:
        with suppress(OSError, psutil.Error):
            state, started = restarts.since_last_tick(status.state, inputs)
            return (
                dataclasses.replace(status, state=state, restarted=started) if started else status
            )
    return status


def status_of(copies: Copies) -> Status:
    status = Status(
        errors=[copies.describe_error(kind) for kind in copies.errors],
        refusal=copies.refusal,
        silences=copies.silences.active(clock.now()),
    )
    if kind := copies.newest:
        status.state, status.kind, status.place = copies.found[kind], kind, copies.place(kind)
    return status


def environment_status() -> dict[str, Any]:
    """The stored baseline and the last tick's findings. It needs no database."""
    return status_as_dict(read_status())


def status_as_dict(status: Status) -> dict[str, Any]:
    state = status.state
    return {
        "instance": None if status.has_wrong_setting else conf.instance,
        "markers": dict(state.markers),
        "stored_in": status.kind,
        "location": status.place or None,
        "revision": state.revision,
        "last_tick": _time(status.checked_at),
        "stale": status.stale,
        "conditions": [
            {
                "key": key,
                "value": found.value,
                "level": found.level,
                "since": _time(found.since),
                "reading": payload.raw_reading(state.markers.get(key, found.value), found.number),
                "cause": found.cause,
                "advice": found.advice,
            }
            for key, found in status.conditions.items()
        ],
        "critical": status.critical,
        "jobs": {
            name: {"last_run": _time(job.last_at or None), "next_run": _time(job.next_at)}
            for name, job in status.jobs.items()
        },
        "unstable": state.unstable,
        "ranges": {key: list(ends) for key, ends in status.ranges.items()},
        "silences": [_silence(silence) for silence in status.silences],
        "incidents": [incident_as_dict(incident) for incident in status.incidents],
        "held": payload.to_json(status.held)["changes"],
        "problems": all_problems(status),
        "blindness": [] if status.has_wrong_setting else blindness_warnings(state),
    }


def all_problems(status: Status) -> list[str]:
    return [*status.problems, *filter(None, [unsavable(status)])]


def unsavable(status: Status) -> str:
    """Why the baseline cannot be saved. HOME is tested here, since a tick could not store that."""
    cause = "" if status.kind == "redis" or status.has_wrong_setting else system.why_unwritable()
    return cause and _("The baseline cannot be saved in HOME: %s") % cause


def _silence(silence: Silence) -> dict[str, Any]:
    keys = None if silence.keys is None else list(silence.keys)
    return {"until": _time(silence.until), "keys": keys, "reason": silence.reason}


def _time(moment: int | None) -> str | None:
    return None if moment is None else clock.iso(moment)


def blindness_warnings(state: State) -> list[str]:
    """What envhealth cannot see because of how it is set up. Each warning has a remedy."""
    found = []
    if not Habitat().is_known():
        found.append(
            _(
                "No habitat is registered, so its memory and its death go unseen. "
                "Call register_habitat() in it, or set PIDFILE."
            )
        )
    if any(log.is_cgroup_hidden for log in state.observed.processes.values()):
        found.append(
            _(
                "The tick cannot see the habitat's cgroup, so its memory limit goes unseen. "
                "Run both as one user, or give the tick's container the host's cgroup namespace."
            )
        )
    if hosts := stages.alternating_hosts(state.hosts, clock.now()):
        found.append(
            _(
                "The hosts %(one)s and %(other)s are taking turns under one instance. "
                "Give each its own INSTANCE."
            )
            % {"one": hosts[0], "other": hosts[1]}
        )
    found += [
        _("The cache %s looks like Redis, but is not used. Name it in CACHE, or set that to None.")
        % alias
        for alias in unused_redis_aliases()
    ]
    return found
