"""The text of notices, pushes and incidents, in the active language."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from django.utils.translation import gettext as _

from envhealth.core.marker import Marker
from envhealth.core.pushes import Line
from envhealth.core.silences import Silence
from envhealth.core.state import UNKNOWN, Change, IncidentState, Range, Step, Tracked, rank, worst
from envhealth.core.text import one_line, shorten, storable
from envhealth.infra import clock, validate
from envhealth.markers.registry import Registry

MAX_TITLE = 200
MAX_MISSED = 3

# Chinese puts a space beside a Latin label or value, and none beside a Chinese one.
_STRAY_SPACE = re.compile("(?<=[\u4e00-\u9fff）]) (?=[\u4e00-\u9fff])")


def title(changes: Sequence[Change], registry: Mapping[str, Marker]) -> str:
    """A notice's title. The worst change that still holds comes first."""

    def weight(change: Change) -> tuple[int, int, int]:
        last = change.steps[-1]
        still = worst([last.severity, registry[change.key].level_of(last.after)])
        return rank(still), rank(change.severity), last.lasted or 0

    ordered = sorted(changes, key=weight, reverse=True)
    text = _("; ").join(_headline(change, registry[change.key]) for change in ordered)
    if len(changes) > 1:
        text = _("%(count)d changes: %(list)s") % {"count": len(changes), "list": text}
    return shorten(_STRAY_SPACE.sub("", text), MAX_TITLE)


def body(changes: Sequence[Change], registry: Registry, now: int | None = None) -> str:
    """A notice's body: one line for each step, with its time unless that is `now`."""
    lines = []
    for change in changes:
        marker = registry[change.key]
        for step in change.steps:
            notes = [clock.stamp(step.at)] if step.at != now else []
            notes += remarks(step, marker)
            if len(change.steps) == 1:
                notes.append(former_cause(step))
            if change.omitted and step is change.steps[-1]:
                notes.append(_("earlier changes not shown: %(count)d") % {"count": change.omitted})
            lines.append(annotated(_move(step, marker), notes))
    return shorten("\n".join(lines), validate.BODY)


def push_title(lines: Sequence[Line], registry: Mapping[str, Marker]) -> str:
    text = title([line.change for line in lines], registry)
    return _("Reminder: %s") % text if all(line.is_reminder for line in lines) else text


def push_line(line: Line, marker: Marker, now: int) -> str:
    """`Label: before → now (details)`"""
    step, notes = line.step, []
    is_over = line.receipt.level == "ok"
    if step.at != now and not (line.missed and is_over):
        stamp = clock.stamp(step.at)
        notes.append(stamp if is_over else _("since %(time)s") % {"time": stamp})
    notes += [*remarks(step, marker), former_cause(step)]
    if line.earlier:
        facts = {"value": line.earlier.after, "time": clock.stamp(line.earlier.at)}
        notes += [_("was %(value)s at %(time)s") % facts, line.earlier.cause]
    for incident in line.missed[-MAX_MISSED:]:
        facts = {"value": incident.value, "period": period(incident)}
        notes.append(_("was %(value)s %(period)s") % facts)
    if (unlisted := len(line.missed) - MAX_MISSED) > 0:
        notes.append(_("earlier incidents not shown: %(count)d") % {"count": unlisted})
    if step.severity != "info":
        notes.append(advice(marker, step.after))
    return annotated(_move(step, marker), notes)


def advice(marker: Marker, value: object) -> str:
    if value == UNKNOWN:  # the marker's own advice is about its bad values
        return _("Fix what keeps it from being read.")
    return shorten(one_line(storable(str(marker.advice))), 200)


def period(incident: IncidentState) -> str:
    """`on 2027-01-04 from 02:15 to 05:12`, in TIME_ZONE."""
    start = clock.local(incident.started_at)
    if incident.ended_at is None:
        text = _("from %(start)s (not over yet)")
        if incident.ends_at is not None:
            text = _("on and off from %(start)s (fine at the moment, but still unstable)")
        return text % {"start": f"{start:%Y-%m-%d %H:%M}"}
    end = clock.local(incident.ended_at)
    if start.date() != end.date():
        facts = {"start": f"{start:%Y-%m-%d %H:%M}", "end": f"{end:%Y-%m-%d %H:%M}"}
        return _("from %(start)s to %(end)s") % facts
    facts = {"day": f"{start:%Y-%m-%d}", "start": f"{start:%H:%M}", "end": f"{end:%H:%M}"}
    if facts["start"] == facts["end"]:
        return _("on %(day)s at %(start)s") % facts
    return _("on %(day)s from %(start)s to %(end)s") % facts


def incident_sentence(incident: IncidentState, marker: Marker, *, public: bool = False) -> str:
    """`Redis was unavailable on 2027-01-04 from 02:15 to 05:12 (2 h 57 min), out of memory.`

    `public` leaves out the value and the cause.
    """
    usual = _("%(label)s had a problem") if public else _("%(label)s was %(value)s")
    what = (marker.phrases.past and marker.phrases.past(incident.value)) or usual
    if incident.value == UNKNOWN:
        what = _("%(label)s could not be read")
    facts = {"label": shorten(str(marker.label), 40), "value": shorten(str(incident.value), 30)}
    text = _("%(what)s %(period)s") % {"what": what % facts, "period": period(incident)}
    if incident.ended_at is not None and incident.ended_at - incident.started_at >= 60:
        text = annotated(text, [clock.duration(incident.ended_at - incident.started_at)])
    if incident.cause and not public:
        text = _("%(text)s, %(cause)s") % {"text": text, "cause": incident.cause.rstrip(".")}
    sentences = [_("%s.") % text]
    if incident.occurrence == 2:
        sentences.append(_("It is the second time in 30 days."))
    elif incident.occurrence > 2:
        sentences.append(_("It has happened %d times in 30 days.") % incident.occurrence)
    return " ".join(sentences)


def former_cause(step: Step) -> str:
    return step.former_cause and _("the cause was: %(cause)s") % {"cause": step.former_cause}


def remarks(step: Step, marker: Marker) -> list[str]:
    notes = [reading(marker, step.reading), step.cause]
    if step.restarts > 1:
        notes.append(_("%d restarts since the last tick") % step.restarts)
    if step.lasted is not None:
        notes.append(_("after %(duration)s") % {"duration": clock.duration(step.lasted)})
    if step.range:
        notes.append(_("usually %(range)s") % {"range": span(step.range)})
    if step.silenced:
        notes.append(_("during a silence"))
    if step.stability == "unstable":
        notes.append(_("unstable: may change again without notice until it settles"))
    return [note for note in notes if note]


def runs(job: Tracked) -> str:
    """`last run 2027-01-04 03:00 +01:00; next run 2027-01-05 03:00 +01:00`"""
    last = _("last run %s") % clock.stamp(job.last_at) if job.last_at else _("no run yet")
    following = [_("next run %s") % clock.stamp(job.next_at)] if job.next_at else []
    return _("; ").join([last, *following])


def span(ends: Range) -> str:
    return _("%(low)s to %(high)s") % {"low": ends[0], "high": ends[1]}


def silence(active: Silence, registry: Registry) -> str:
    facts = {"time": clock.stamp(active.until)}
    text = _("Changes are silenced until %(time)s") % facts
    if active.keys is not None:
        facts["markers"] = _(", ").join(map(registry.label, active.keys))
        text = _("Changes of %(markers)s are silenced until %(time)s") % facts
    return annotated(text, [active.reason])


def reading(marker: Marker, number: float | None) -> str:
    if number is None:
        return ""
    if marker.format:
        with suppress(Exception):  # the tick reports a host's function that fails
            return shorten(one_line(storable(str(marker.format(number)))), 100)
    return str(number) if isinstance(number, int) else f"{number:.6g}"


def labelled(marker: Marker, value: object) -> str:
    return _("%(label)s: %(value)s") % {"label": marker.label, "value": value}


def sentence(marker: Marker, value: object) -> str:
    """A sentence for a value that `Label: value` would not make clear. Otherwise empty."""
    return (marker.phrases.sentence and marker.phrases.sentence(value)) or ""


def annotated(text: str, notes: Sequence[str]) -> str:
    given = [note for note in notes if note]
    listed = _("; ").join([*(note.removesuffix(".") for note in given[:-1]), *given[-1:]])
    return _("%(text)s (%(notes)s)") % {"text": text, "notes": listed} if listed else text


def _move(step: Step, marker: Marker) -> str:
    before = _("unstable") if step.stability == "settled" else step.before
    return labelled(marker, f"{before} → {step.after}" if step.before != step.after else step.after)


def _headline(change: Change, marker: Marker) -> str:
    step = change.steps[-1]
    if step.reason == "left":
        return _("%(label)s is no longer watched") % {"label": marker.label}
    if step.reason == "range" and step.range and not step.stability:
        facts = {"label": marker.label, "low": step.range[0], "high": step.range[1]}
        varies = marker.phrases.range and marker.phrases.range(step.range)
        varies = varies or _("%(label)s varies between %(low)s and %(high)s") % facts
        return _("%(varies)s; moves within that will not be told") % {"varies": varies}
    own = marker.phrases.title and marker.phrases.title(step)
    text = (own or _phrase(change, marker)) % {
        "label": marker.label,
        "value": step.after,
        "cause": step.cause,
        "duration": clock.duration(step.lasted or 0),
    }
    return annotated(text, [reading(marker, step.reading)])


def _phrase(change: Change, marker: Marker) -> str:
    step = change.steps[-1]
    if step.stability == "unstable":
        is_well = marker.level_of(step.after) == "ok"
        return _("%(label)s is unstable") if is_well else _("%(label)s is unstable, now %(value)s")
    if step.stability == "settled":
        return _("%(label)s has settled at %(value)s")
    if step.reason == "failing":
        return _("%(label)s has been unreadable for 15 minutes: %(cause)s")
    if step.cause and step.after == marker.failed:
        return _("%(label)s cannot be read: %(cause)s")
    if step.reason == "joined":
        return _("%(label)s is %(value)s")
    if step.reason == "stayed":
        return _("%(label)s has stayed beyond its usual level for an hour, now at %(value)s")
    if step.reason == "returned" or step.after == change.steps[0].origin != UNKNOWN:
        return _("%(label)s is back to %(value)s")
    if rise := _rise(marker, step):
        return _("%(label)s rose to %(value)s") if rise > 0 else _("%(label)s fell to %(value)s")
    return _("%(label)s changed to %(value)s")


def _rise(marker: Marker, step: Step) -> float:
    if type(step.origin) is int and type(step.after) is int:
        return step.after - step.origin
    return marker.bands.rise(step.origin, step.after) if marker.bands else 0
