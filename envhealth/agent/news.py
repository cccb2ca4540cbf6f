"""What there is to tell on a turn. It is built from the state, with one line for each marker.

A tick's notices are not quoted. They only say which markers have news that the agent has not read.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from msgspec.structs import replace

from envhealth.agent.render import as_data
from envhealth.agent.snapshots import Facts
from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.state import INBOX, UNKNOWN, IncidentState, Step
from envhealth.infra import clock
from envhealth.markers.builtin import HABITAT, POSTGRES
from envhealth.models import Notification
from envhealth.store import payload
from envhealth.store.inbox import Unread
from envhealth.store.status import Status
from envhealth.words import amounts, states, turn
from envhealth.words.states import Sentence

LONGEST_FROZEN = 25 * 3600  # from one 02:00 to the next, on the day that the clocks go back
MAX_INCIDENTS = 3  # of one marker


@dataclass
class Line:
    """What is said about one marker, or about one gap in the monitoring."""

    key: str
    standing: Sentence | None = None  # what is wrong now
    ended: list[Sentence] = field(default_factory=list)
    event: Sentence | None = None  # a start or a silence, which stays true once it is said
    value: Sentence | None = None  # true until the next one about this marker

    @property
    def sentences(self) -> list[Sentence]:
        return [part for part in (self.standing, *self.ended, self.event, self.value) if part]


def just_ended(status: Status) -> list[IncidentState]:
    """The incidents that may have ended since a prompt was frozen."""
    earliest = clock.now() - LONGEST_FROZEN
    return [incident for incident in status.incidents if (incident.ended_at or 0) > earliest]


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

    def lines(self, today: date | None) -> list[Line]:
        """The worst trouble comes first. Times on `today` have no date."""
        status, lines = self.status, self._gaps(today)
        for key in status.troubled:
            lines[key] = Line(key, status.trouble(key, today, public=self.public))
        for key, incidents in self._ended.items():
            line, marker = lines.setdefault(key, Line(key)), status.registry[key]
            *earlier, last = incidents[-MAX_INCIDENTS:]
            # The last one gives the count, and the cause if that is the same.
            earlier = [replace(i, cause="") if i.cause == last.cause else i for i in earlier]
            shown = [*(replace(i, occurrence=1) for i in earlier), last]
            line.ended = [states.past(marker, i, today, public=self.public) for i in shown]
            if len(incidents) > MAX_INCIDENTS:
                line.ended.append(turn.earlier_incidents(len(incidents) - MAX_INCIDENTS))
        if not self.public:
            self._add_changes(lines, today)
        return [_as_data(line) for line in lines.values() if line.sentences]

    def value(self, key: str) -> Sentence | None:
        """What to say of the marker's value. None if what is wrong with it says that."""
        status, marker, value = self.status, self.status.registry[key], self._value(key)
        if key in status.troubled or marker.is_counter or (marker.is_process and value is not None):
            return None
        ends, steps = status.ranges.get(key), self._steps.get(key)
        ends = ends if ends and status.holds(key, ends, value) else None
        was = steps[0].origin if steps and not marker.bands and key not in self._ended else None
        is_unstable = key in status.state.unstable
        return _escaped(turn.current_value(marker, value, ends, is_unstable=is_unstable, was=was))

    def is_quiet(self) -> bool:
        """True on most turns. This is cheaper than finding that there are no lines."""
        status = self.status
        has_gap = status.stale or status.silences or self.inbox_error is not None
        has_news = self.inbox.notices or status.troubled or self._ended or self._changed
        return not (has_gap or has_news)

    def _gaps(self, today: date | None) -> dict[str, Line]:
        status, gaps = self.status, {}
        if status.has_wrong_setting:
            gaps["no state"] = turn.no_state()
        elif self.inbox_error is not None and not {POSTGRES.key, INBOX} & status.troubled.keys():
            gaps["no inbox"] = turn.no_inbox(self.inbox_error)
        if status.stale and status.checked_at:
            gaps["stale"] = turn.no_checks(status.checked_at, today)
        return {key: Line(key, states.standing("warning", gap)) for key, gap in gaps.items()}

    def _add_changes(self, lines: dict[str, Line], today: date | None) -> None:
        status = self.status
        for key in self._changed:
            line, marker = lines.setdefault(key, Line(key)), status.registry[key]
            ends = [incident.ended_at or 0 for incident in self._ended.get(key, [])]
            is_in_prompt = self.frozen is None or not self._differs(key)
            if marker.is_process and (at := amounts.start_time(status.state.markers.get(key))):
                if not any(abs(end - at) < 60 for end in ends) and key not in status.troubled:
                    line.event = turn.started(marker, at, today)
            elif marker.follows_process and HABITAT.key in self._ended and is_in_prompt:
                continue  # it only moved with the outage, and the prompt has its value
            # The end of a built-in marker's trouble implies its value, unless it has many bands.
            elif not ends or (self._differs(key) and (marker.learn_range or not marker.is_builtin)):
                line.value = self.value(key)
        for silence in status.silences:
            text = states.silence(silence, status.registry, turn.at_latest(silence.until, today))
            key = f"silence {silence.serial}"
            lines[key] = Line(key, event=turn.plain(text))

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
            return any(step.stability or step.incident for step in change.steps)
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
        new = {i.id for i in just_ended(status)} - set(self.frozen.ended) if self.frozen else set()
        since = {key: steps[0].at for key, steps in self._steps.items() if steps}
        since = dict.fromkeys(status.restarted, status.checked_at or 0) | since
        new |= {step.incident for steps in self._steps.values() for step in steps}
        for incident in reversed(status.ended) if new or since else ():
            end = incident.ended_at or 0
            is_unread = incident.key in since and end >= since[incident.key] - LONGEST_PAUSE
            if is_unread or incident.id in new:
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
        if is_gap and not self.status.registry[key].is_builtin:
            return state.known(key)
        return state.markers.get(key)


def _escaped(sentence: Sentence) -> Sentence:
    return Sentence(as_data(sentence.gist, 300), as_data(sentence.text, 500))


def _as_data(line: Line) -> Line:
    standing, event = (part and _escaped(part) for part in (line.standing, line.event))
    return Line(line.key, standing, list(map(_escaped, line.ended)), event, line.value)
