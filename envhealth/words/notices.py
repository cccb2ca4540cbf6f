"""The titles and bodies of notices and pushes.

A title is a sentence for each marker. The body has the values and the details, and so repeats
nothing of the title.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.marker import Marker, Trouble
from envhealth.core.pushes import Line
from envhealth.core.state import UNKNOWN, Change, Step, rank, worst
from envhealth.core.text import shorten
from envhealth.infra import clock, validate
from envhealth.words import amounts, causes, states
from envhealth.words.grammar import annotated, explained, tidy

MAX_TITLE = 200
MAX_MISSED = 3


@dataclass(frozen=True)
class Writer:
    """`values` is the baseline. The time of a step is given unless that is `now`."""

    markers: Mapping[str, Marker]
    values: Mapping[str, Value]
    now: int | None = None

    def title(self, changes: Sequence[Change]) -> str:
        """The worst change that still holds comes first."""

        def weight(change: Change) -> tuple[int, int, int]:
            last = change.steps[-1]
            return rank(worst([last.severity, last.level])), rank(change.severity), last.lasted or 0

        # What merely follows from a stop or a start is left to the body.
        if any(self.markers[change.key].is_process for change in changes):
            following = [c for c in changes if self.markers[c.key].follows_process]
            changes = [c for c in changes if weight(c)[0] or c not in following]
        headlines = map(self._headline, sorted(changes, key=weight, reverse=True))
        return shorten(tidy(_(". ").join(headlines)), MAX_TITLE)

    def body(self, changes: Sequence[Change], title: str = "") -> str:
        """One line for each step. With the `title` that it goes under, also the advice."""
        lines = []
        for change in changes:
            for step in change.steps:
                notes = [amounts.moment(step.at, self._today)] if step.at != self.now else []
                if change.omitted and step is change.steps[-1]:
                    notes.append(_("earlier changes not shown: %d") % change.omitted)
                lines.append(self._line(change, step, title, notes))
            lines += self._advice(change) if title else []
        return shorten("\n".join(lines), validate.BODY)

    def push(self, lines: Sequence[Line]) -> tuple[str, str]:
        """Its title and its body."""
        title, body = self.title([line.change for line in lines]), []
        for line in lines:
            body += [self._line(line.change, line.step, title, self._history(line))]
            body += self._advice(line.change)
        is_reminder = all(line.is_reminder for line in lines)
        return _("Reminder: %s") % title if is_reminder else title, "\n".join(body)

    def remarks(self, step: Step, marker: Marker, said: str = "") -> list[str]:
        """The details of a step. `said` is the template of its title, which may have some."""
        cause, former = ("", "") if "%(cause)s" in said else (step.cause, step.former_cause)
        if step.severity == "info" and states.is_growing(marker, Trouble(step.after, step.level)):
            cause = ""  # the notice about its growth has said it
        cause = "" if cause == former else states.detail(marker, cause)
        notes = [states.reading(marker, step.reading), cause]
        if step.restarts > 1 and "%(restarts)d" not in said:
            notes.append(_("%d restarts since the last tick") % step.restarts)
        if step.lasted is not None and "%(duration)s" not in said:
            notes.append(_("the incident lasted %s") % amounts.duration(step.lasted))
        if former and not (marker.bands and marker.is_builtin and step.before != UNKNOWN):
            notes.append(_("cause: %s") % states.detail(marker, causes.when_over(former)))
        if step.range and "%(range)s" not in said:
            notes.append(states.usually(step.range))
        if step.silenced:
            notes.append(_("during a silence"))
        if step.stability == "unstable":
            notes.append(_("no more notices until it settles"))
        elif step.reason == "range":
            notes.append(_("no more notices within that range"))
        return [note for note in notes if note]

    @property
    def _today(self) -> date | None:
        return None if self.now is None else clock.local(self.now).date()

    def _line(self, change: Change, step: Step, title: str, notes: list[str]) -> str:
        """`Label: before → now (details)`"""
        marker = self.markers[change.key]
        is_in_title = step is change.steps[-1] and self._headline(change) in title
        if any(other.cause == step.former_cause for other in change.steps if other is not step):
            step = replace(step, former_cause="")  # the line of its start has it
        remarks = self.remarks(step, marker, self._template(change) if is_in_title else "")
        move = explained(str(marker.label), self._move(step, marker))
        return tidy(annotated(move, [*notes, *remarks]))

    def _move(self, step: Step, marker: Marker) -> str:
        before, after = (states.value(marker, v, self._today) for v in (step.before, step.after))
        at = amounts.start_time(step.after) if marker.is_process else None
        if step.stability == "settled":
            before = _("unstable")
        elif at and step.origin != "suspended":
            after = _("started at %s") % amounts.moment(at, self._today)
            if step.before != "stopped":
                return after
            if step.lasted:
                before = _("stopped at about %s") % amounts.moment(at - step.lasted, self._today)
        elif marker.is_process and amounts.start_time(step.before):
            before = _("running")
        return after if step.before == step.after else f"{before} → {after}"

    def _advice(self, change: Change) -> list[str]:
        step = change.steps[-1]
        is_bad_news = step.severity != "info" and (step.level != "ok" or not step.stability)
        text = states.advice(self.markers[change.key], step.after)
        return [text] if is_bad_news and text else []

    def _history(self, line: Line) -> list[str]:
        """When it began or ended, and what the target has missed."""
        step, marker, notes = line.step, self.markers[line.key], []
        missed, time = list(line.missed), amounts.moment(step.at, self._today)
        is_in_value = step.incident and marker.is_process  # which is the time of its start
        if missed and missed[-1].id == step.incident:
            period = states.period(marker, missed.pop(), self._today)
            notes += [] if marker.is_process else [period]
        elif step.at != self.now and step.level != "ok":
            notes.append(_("since %s") % time)
        elif step.at != self.now and not is_in_value:
            notes.append(_("at %s") % time)
        if earlier := line.earlier:
            period = amounts.period(earlier.at, earlier.at, self._today)
            notes.append(_("was %(value)s %(period)s") % {"value": earlier.after, "period": period})
            notes.append(earlier.cause)
        for incident in missed[-MAX_MISSED:]:
            value = states.value(marker, incident.value)
            period = states.period(marker, incident, self._today)
            notes.append(_("%(value)s %(period)s") % {"value": value, "period": period})
        if len(missed) > MAX_MISSED:
            notes.append(_("earlier incidents not shown: %d") % (len(missed) - MAX_MISSED))
        return notes

    def _headline(self, change: Change) -> str:
        step = change.steps[-1]
        return states.fill(
            self._template(change),
            self.markers[change.key],
            step.after,
            step.cause or step.former_cause,
            duration=amounts.duration(step.lasted or 0),
            restarts=step.restarts,
            range=step.range and states.span(step.range),
        )

    def _template(self, change: Change) -> str:
        step, marker = change.steps[-1], self.markers[change.key]
        trouble = Trouble(step.after, step.level, step.cause, self.values)
        own = str(marker.phrases.change(step) or "")
        if step.reason == "left":
            return _("%(label)s is no longer watched")
        has_own_stability = own and (marker.is_process or marker.is_counter or step.incident)
        if step.stability and not has_own_stability:
            return _stability(step)
        if step.reason == "failing":
            return _("%(label)s could not be read for 15 minutes")
        if step.after == UNKNOWN or (step.cause and step.after == marker.failed and not own):
            return _("%(label)s cannot be read")
        if own:
            return own
        if step.reason == "missed":
            return states.tenses(marker, Trouble(step.before, "warning"))[1]
        if step.reason == "range" and step.range:
            return _("%(label)s varies %(range)s")
        if marker.may_grow and step.reason == "returned":
            if states.is_lower_worse(marker):
                return _("%(label)s has stopped falling")
            return _("%(label)s has stopped growing")
        if step.level != "ok" and step.severity != "info" and states.is_growing(marker, trouble):
            return states.tenses(marker, trouble, public=True)[0]
        has_own_trouble = marker.phrases.trouble(trouble) and not marker.bands
        if step.level != "ok" and (has_own_trouble or step.before == step.after):
            return states.tenses(marker, trouble)[0]
        return _direction(marker, change.steps[0].origin, step.after)


def _stability(step: Step) -> str:
    if step.stability == "settled":
        return _("%(label)s settled at %(value)s")
    if step.level == "ok":
        return _("%(label)s became unstable")
    return _("%(label)s became unstable, now at %(value)s")


def _direction(marker: Marker, origin: Value, after: Value) -> str:
    """`origin` is the value before the first step, since the reader has heard of none of them."""
    if after == origin:
        return _("%(label)s went back to %(value)s")
    if type(origin) is int and type(after) is int:
        rise = after - origin
    else:
        rise = marker.bands.rise(origin, after) if marker.bands else 0
    if rise:
        return _("%(label)s rose to %(value)s") if rise > 0 else _("%(label)s fell to %(value)s")
    return _("%(label)s changed to %(value)s")
