"""The titles and bodies of notices and pushes.

A title is a sentence for each marker. The body has the values and the details, and so repeats
nothing of the title.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.phrases import Today, Trouble
from envhealth.core.pushes import Line
from envhealth.core.state import Change, Step, rank, worst
from envhealth.core.text import shorten
from envhealth.infra import clock, validate
from envhealth.words import amounts, states, titles
from envhealth.words.grammar import annotated, explained, tidy
from envhealth.words.states import Filled

MAX_TITLE = 200
MAX_MISSED = 3


class _Title(NamedTuple):
    text: str
    headlines: dict[str, Filled]  # those that fit in it, by marker key


@dataclass(frozen=True)
class Writer:
    """`values` is the baseline. The time of a step is given unless that is `now`."""

    markers: Mapping[str, Marker]
    values: Mapping[str, Value]
    now: int | None = None

    def title(self, changes: Sequence[Change]) -> str:
        return self._title(changes).text

    def notice(self, changes: Sequence[Change]) -> tuple[str, str]:
        """Its title, and its body with the advice."""
        title, lines = self._title(changes), []
        for change in changes:
            lines += self._steps(change, title.headlines.get(change.key))
            lines += self._advice(change)
        return title.text, shorten("\n".join(lines), validate.BODY)

    def body(self, changes: Sequence[Change]) -> str:
        """One line for each step, to stand without a title."""
        lines = [line for change in changes for line in self._steps(change, None)]
        return shorten("\n".join(lines), validate.BODY)

    def push(self, lines: Sequence[Line]) -> tuple[str, str]:
        """Its title and its body."""
        title, body = self._title([line.change for line in lines]), []
        for line in lines:
            headline = title.headlines.get(line.key)
            body.append(self._line(line.key, line.step, headline, self._history(line)))
            body += self._advice(line.change)
        if all(line.is_reminder for line in lines):
            return _("Reminder: %s") % title.text, "\n".join(body)
        return title.text, "\n".join(body)

    @property
    def _today(self) -> date | None:
        return None if self.now is None else clock.local(self.now).date()

    def _title(self, changes: Sequence[Change]) -> _Title:
        """The worst change that still holds comes first."""
        # What merely follows from a stop or a start is left to the body.
        if any(self.markers[change.key].is_process for change in changes):
            following = [c for c in changes if self.markers[c.key].follows_process]
            changes = [c for c in changes if _weight(c)[0] or c not in following]
        text, whole = "", {}
        for change in sorted(changes, key=_weight, reverse=True):
            headline = titles.headline(self.markers[change.key], change, self.values)
            text = tidy(_(". ").join(filter(None, [text, headline.text])))
            if len(text) < MAX_TITLE:
                whole[change.key] = headline
        return _Title(shorten(text, MAX_TITLE), whole)

    def _steps(self, change: Change, headline: Filled | None) -> list[str]:
        """The headline is about the last step."""
        lines = []
        for number, step in enumerate(change.steps, start=1):
            is_last = number == len(change.steps)
            notes = [amounts.moment(step.at, self._today)] if step.at != self.now else []
            if is_last and change.omitted:
                notes.append(_("earlier changes not shown: %d") % change.omitted)
            if any(_gives_cause(earlier, step) for earlier in change.steps[: number - 1]):
                step = replace(step, former_cause="")
            lines.append(self._line(change.key, step, headline if is_last else None, notes))
        return lines

    def _line(self, key: str, step: Step, headline: Filled | None, notes: list[str]) -> str:
        """`Label: before → now (details)`"""
        marker = self.markers[key]
        move = explained(str(marker.label), self._move(step, marker))
        return tidy(annotated(move, [*notes, *remarks(step, marker, headline, self._today)]))

    def _move(self, step: Step, marker: Marker) -> str:
        if own := marker.phrases.move(step, self._today):
            return own
        before, after = (states.value(marker, v, self._today) for v in (step.before, step.after))
        if step.event == "settled":
            before = _("unstable")
        return after if step.before == step.after else f"{before} → {after}"

    def _history(self, line: Line) -> list[str]:
        """When it began or ended, and what the target has missed."""
        step, marker, notes = line.step, self.markers[line.key], []
        missed, time = list(line.missed), amounts.moment(step.at, self._today)
        # The value of a process is the time of its start, so its move has the times already.
        is_in_move = step.ends_trouble and marker.is_process
        if step.event == "passed":
            own = missed.pop()
            if not (is_in_move or step.events):
                notes.append(states.period(own, self._today))
        elif step.at != self.now and step.level != "ok":
            if not step.events:  # their period has its start already
                notes.append(_("since %s") % time)
        elif step.at != self.now and not is_in_move:
            notes.append(
                (_("fine since %s") if step.events and step.event == "ended" else _("at %s")) % time
            )
        if earlier := line.earlier:
            period = amounts.period(earlier.at, earlier.at, self._today)
            notes.append(_("was %(value)s %(period)s") % {"value": earlier.after, "period": period})
            notes.append(earlier.cause)
        for incident in missed[-MAX_MISSED:]:
            value = states.value(marker, incident.value)
            period = states.period(incident, self._today)
            notes.append(_("%(value)s %(period)s") % {"value": value, "period": period})
        if len(missed) > MAX_MISSED:
            notes.append(_("earlier incidents not shown: %d") % (len(missed) - MAX_MISSED))
        return notes

    def _advice(self, change: Change) -> list[str]:
        step = change.steps[-1]
        is_bad_news = step.severity != "info" and (step.level != "ok" or step.event != "unstable")
        text = states.advice(self.markers[change.key], step.after)
        return [text] if is_bad_news and text else []


def remarks(
    step: Step, marker: Marker, headline: Filled | None = None, today: Today = None
) -> list[str]:
    """The details of a step, without those that its headline has."""
    said = headline or Filled("", set())
    notes = [states.reading(marker, step.reading)]
    # The notice about a marker's growth has given the cause of that.
    has_grown = states.is_growing(marker, Trouble(step.before, "warning"))
    is_growing = step.severity == "info" and states.is_growing(
        marker, Trouble(step.after, step.level)
    )
    if step.earlier_incidents and step.level != "ok":
        # The length and the former cause are of an incident that has ended, and not of this one.
        step = replace(step, lasted=None, former_cause="")
    if not (said.has_cause or is_growing or step.cause == step.former_cause):
        notes.append(states.detail(step.cause, step.missing))
    if step.events:
        when = amounts.period_of_events(*step.events, today)
        what = marker.phrases.count(step.count) or ""
        notes.append(_("%(what)s %(period)s") % {"what": what, "period": when})
    elif step.count and "count" not in said.used:
        notes.append(marker.phrases.count(step.count) or "")
    if step.lasted is not None and not step.events and "duration" not in said.used:
        notes.append(_("the incident lasted %s") % amounts.duration(step.lasted))
    if step.former_cause and not (said.has_cause or (has_grown and step.event == "ended")):
        notes.append(_("cause: %s") % states.detail(step.former_cause, step.missing))
    if step.range and "range" not in said.used:
        notes.append(states.usually(marker, step.range))
    if step.silenced:
        notes.append(_("during a silence"))
    if step.event == "unstable":
        notes.append(_("no more notices until it settles"))
    if step.event == "range":
        notes.append(_("no more notices within that range"))
    return [note for note in notes if note]


def _weight(change: Change) -> tuple[int, int, int]:
    last = change.steps[-1]
    return rank(worst([last.severity, last.level])), rank(change.severity), last.lasted or 0


def _gives_cause(earlier: Step, step: Step) -> bool:
    """Whether an earlier line of the notice has the cause of the incident that the step ends."""
    return earlier.incident == step.incident and earlier.cause == step.former_cause
