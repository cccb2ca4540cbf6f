"""What there is to tell on a turn. It is built from the state, with one line for each marker.

A tick's notices are not quoted. They only say which markers have news that the agent has not read.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from envhealth.agent.reference import digest
from envhealth.agent.render import as_data
from envhealth.agent.snapshots import Facts
from envhealth.core.state import INBOX, UNKNOWN, IncidentState, Step
from envhealth.infra import clock
from envhealth.markers.processes.markers import HABITAT
from envhealth.markers.servers import POSTGRES
from envhealth.models import Notification
from envhealth.store import payload
from envhealth.store.inbox import Unread
from envhealth.store.status import Status
from envhealth.words import amounts, states, turn
from envhealth.words.grammar import sentence, tidy

LONGEST_FROZEN = 25 * 3600  # from one 02:00 to the next, on the day that the clocks go back
MAX_INCIDENTS = 3  # of one marker


class Statement(NamedTuple):
    """One thing to say. `fact` is a digest of what it states, whatever its words are."""

    fact: str
    text: str
    follow_up: str = ""  # how to say it after another sentence about the same marker


def _statement(facts: tuple[object, ...], text: str, follow_up: str = "") -> Statement:
    return Statement(digest(*facts), as_data(text, 500), as_data(follow_up, 500))


@dataclass
class Line:
    """What is said about one marker, or about one gap in the monitoring."""

    key: str
    standing: Statement | None = None  # what is wrong now
    ended: list[Statement] = field(default_factory=list)
    event: Statement | None = None  # a start or a silence, which stays true once it is said
    value: Statement | None = None  # true until the next one about this marker

    @property
    def said_once(self) -> list[Statement]:
        return [*self.ended, self.event] if self.event else self.ended

    @property
    def text(self) -> str:
        parts = [self.standing.text] if self.standing else []
        if self.standing and self.ended:
            parts.append(turn.before_that())
        parts += [statement.text for statement in self.said_once]
        if self.value:
            parts.append(
                self.value.follow_up if parts and self.value.follow_up else self.value.text
            )
        return tidy(" ".join(parts))


def just_ended(status: Status) -> list[IncidentState]:
    """The incidents that may have ended since a prompt was frozen."""
    earliest = clock.now() - LONGEST_FROZEN
    return [i for i in status.incidents if (i.recovered_at or i.ended_at or 0) > earliest]


@dataclass
class News:
    status: Status
    frozen: Facts | None = None  # None if the prompt has the current values
    inbox: Unread = field(default_factory=Unread)
    inbox_error: str | None = None
    public: bool = False

    @cached_property
    def keys_by_notice(self) -> dict[Notification, list[str]]:
        """The ticks' notices that the state has caught up with."""
        return {notice: [c.key for c in changes] for notice, changes in self._changes.items()}

    @property
    def messages(self) -> list[Notification]:
        """The notices that are shown in full, the most severe and then the newest first."""
        others = [notice for notice in self.inbox.notices if notice not in self._changes]
        order = {"critical": 0, "warning": 1}
        return sorted(others, key=lambda notice: (order.get(notice.severity, 2), -notice.pk))

    def lines(self, today: date) -> list[Line]:
        """The worst trouble comes first. Times on `today` have no date."""
        lines = self._gaps(today)
        for key in self.status.troubled:
            lines[key] = Line(key, self._standing(key, today))
        for key, incidents in self._ended.items():
            lines.setdefault(key, Line(key)).ended = self._past(incidents, today)
        if not self.public:
            self._add_changes(lines, today)
        return [line for line in lines.values() if line.text]

    def value(self, key: str) -> Statement | None:
        """What to say of the marker's value. None if other sentences say all there is to it."""
        status, marker, value = self.status, self.status.registry[key], self._value(key)
        if key in status.troubled or marker.is_counter:
            return None
        if value is None:
            return _statement(("removed",), turn.removed(marker))
        if marker.is_process:
            return None
        if key in status.state.unstable:
            return _statement(("unstable",), turn.keeps_changing(marker))
        if (ends := status.ranges.get(key)) and status.holds(key, ends, value):
            return _statement(("range", *ends), turn.varies(marker, ends))
        steps = self._steps.get(key)
        was = steps[0].origin if steps and not marker.bands and key not in self._ended else None
        text = turn.changed(marker, value, was)
        return _statement(("value", value), text, turn.is_now(marker, value))

    def is_quiet(self) -> bool:
        """True on most turns. This is cheaper than finding that there are no lines."""
        status = self.status
        has_gap = status.stale or status.silences or self.inbox_error is not None
        has_news = self.inbox.notices or status.troubled or self._ended or self._changed
        return not (has_gap or has_news)

    def _gaps(self, today: date) -> dict[str, Line]:
        status, gaps = self.status, {}
        if status.has_wrong_setting:
            gaps["no state"] = turn.no_state()
        elif self.inbox_error is not None and not {POSTGRES.key, INBOX} & status.troubled.keys():
            gaps["no inbox"] = turn.no_inbox(self.inbox_error)
        if status.stale and status.checked_at:
            gaps[f"stale since {status.checked_at}"] = turn.no_checks(status.checked_at, today)
        return {
            key: Line(key, _statement((key,), states.standing("warning", text)))
            for key, text in gaps.items()
        }

    def _standing(self, key: str, today: date) -> Statement:
        """A reading or a cause that has moved is not another fact."""
        found = self.status.trouble(key)
        facts = key, found.level, found.since, found.is_unstable, found.is_last_known
        private = () if self.public else (found.value, found.missing)
        return _statement(facts + private, self.status.say_trouble(key, today, public=self.public))

    def _past(self, incidents: list[IncidentState], today: date) -> list[Statement]:
        """Of one marker, oldest first."""
        *earlier, last = incidents[-MAX_INCIDENTS:]
        # The last one gives the count, and the cause if that is the same.
        earlier = [replace(i, cause="") if i.cause == last.cause else i for i in earlier]
        marker, statements = self.status.registry[last.key], []
        for incident in (*(replace(i, occurrence=1) for i in earlier), last):
            text = states.past(marker, incident, today, public=self.public).text
            statements.append(_statement((last.key, incident.started_at, incident.ended_at), text))
        if (left_out := len(incidents) - MAX_INCIDENTS) > 0:
            statements.append(_statement((last.key, left_out), turn.earlier_incidents(left_out)))
        return statements

    def _add_changes(self, lines: dict[str, Line], today: date) -> None:
        status = self.status
        for key in self._changed:
            line = lines.setdefault(key, Line(key))
            line.event = self._start(key, today)
            if self._needs_value(key):
                line.value = self.value(key)
        for silence in status.silences:
            text = states.silence(silence, status.registry, turn.at_latest(silence.until, today))
            key, facts = f"silence {silence.serial}", (silence.until, silence.keys, silence.reason)
            lines[key] = Line(key, event=_statement(facts, sentence(text)))

    def _start(self, key: str, today: date) -> Statement | None:
        """The start of a process, unless that is the end of an incident that is told too."""
        marker, state = self.status.registry[key], self.status.state
        at = amounts.start_time(state.markers.get(key)) if marker.is_process else None
        if at is None or key in self.status.troubled:
            return None
        if any(abs((i.ended_at or 0) - at) < 60 for i in self._ended.get(key, [])):
            return None
        return _statement((key, "started", at), turn.started(marker, at, today))

    def _needs_value(self, key: str) -> bool:
        marker = self.status.registry[key]
        is_in_prompt = self.frozen is None or not self._differs(key)
        if marker.follows_process and HABITAT.key in self._ended and is_in_prompt:
            return False  # it only moved with the outage
        if key not in self._ended:
            return True
        # The end of a built-in marker's trouble implies its value, unless it has many bands.
        return self._differs(key) and (marker.learn_range or not marker.is_builtin)

    @cached_property
    def _changes(self) -> dict[Notification, tuple[payload.ChangeEntry, ...]]:
        # A notice is ahead of the state if its tick delivered it, but could not save here.
        last = self.inbox.last_known_id
        known = (n for n in self.inbox.notices if last is None or n.pk <= last)
        ticks = [notice for notice in known if notice.source_kind == "system"]
        found = {n: changes for n in ticks if (changes := payload.parse(n.payload).changes)}
        return {n: changes for n, changes in found.items() if all(map(self._has_line, changes))}

    def _has_line(self, change: payload.ChangeEntry) -> bool:
        """False for news that the state cannot give: a single kill, or an incident long over."""
        status = self.status
        if status.registry[change.key].is_counter:
            return any(step.event == "unstable" or step.incident for step in change.steps)
        kept = {"", *(id_ for i in status.incidents for id_ in (i.id, *i.absorbed))}
        return all(step.incident in kept for step in change.steps)

    @cached_property
    def _steps(self) -> dict[str, list[Step]]:
        """The steps that are unread or held, by marker, oldest first."""
        found: dict[str, list[Step]] = defaultdict(list)
        unread = [change for changes in self._changes.values() for change in changes]
        for change in (*unread, *self.status.held.changes):
            found[change.key] += change.steps
        return {} if self.public else dict(found)

    @cached_property
    def _ended(self) -> dict[str, list[IncidentState]]:
        """The incidents that have ended since the prompt was frozen, or with unread news."""
        status, found = self.status, defaultdict(list)
        new = set(status.just_closed)
        if self.frozen:
            new |= {incident.id for incident in just_ended(status)} - set(self.frozen.ended)
        new |= {
            id_ for steps in self._steps.values() for step in steps for id_ in step.incident_ids
        }
        for incident in reversed(status.ended) if new else ():
            if not new.isdisjoint([incident.id, *incident.absorbed]):
                found[incident.key].append(incident)
        return dict(found)

    @cached_property
    def _changed(self) -> list[str]:
        """The markers whose value is news."""
        state, frozen = self.status.state, self.frozen
        if self.public or not state.markers:
            return []
        keys = list(filter(self._differs, {**state.markers, **frozen.values} if frozen else ()))
        keys += [*self._steps, *self.status.restarted, *state.unstable]
        return list(dict.fromkeys(keys))

    def _differs(self, key: str) -> bool:
        """Whether the frozen prompt has another value for it."""
        if self.frozen is None:
            return True
        status, was = self.status, self.frozen.values.get(key)
        if was == str(status.state.markers.get(key)) or was == str(value := self._value(key)):
            return False
        if was is None:  # a call or a job that is new and fine is no news
            return not status.registry[key].is_builtin
        return not (key in self.frozen.ranges and status.holds(key, self.frozen.ranges[key], value))

    def _value(self, key: str) -> object:
        """None if it was removed. A host's probe that returns None keeps its last known value."""
        state = self.status.state
        is_gap = state.markers.get(key) == UNKNOWN and state.marker_state(key).failing_since is None
        if is_gap and self.status.registry[key].keeps_last_value:
            return state.known(key)
        return state.markers.get(key)
