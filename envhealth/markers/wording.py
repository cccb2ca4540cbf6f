"""The text of notices and pushes, in the active language."""

import re
from collections.abc import Sequence

from django.utils.translation import gettext as _

from envhealth.core.inputs import Silence
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Change, Range, Step, rank, worst
from envhealth.core.text import shorten
from envhealth.infra import clock, validate
from envhealth.markers.registry import Registry

MAX_TITLE = 200

# Chinese puts a space beside a Latin label or value, and none beside a Chinese one.
_STRAY_SPACE = re.compile("(?<=[\u4e00-\u9fff）]) (?=[\u4e00-\u9fff])")


def title(changes: Sequence[Change], registry: Registry) -> str:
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
            if step.former_cause and len(change.steps) == 1:
                notes.append(_("the cause was: %(cause)s") % {"cause": step.former_cause})
            if change.omitted and step is change.steps[-1]:
                notes.append(_("earlier changes not shown: %(count)d") % {"count": change.omitted})
            before = _("unstable") if step.note == "settled" else step.before
            move = f"{before} → {step.after}" if step.before != step.after else step.after
            lines.append(annotated(labelled(marker, move), notes))
    return shorten("\n".join(lines), validate.BODY)


def remarks(step: Step, marker: Marker) -> list[str]:
    notes = [reading(marker, step.reading), step.cause]
    if step.lasted is not None:
        notes.append(_("after %(duration)s") % {"duration": clock.duration(step.lasted)})
    if step.range:
        notes.append(_("usually %(range)s") % {"range": span(step.range)})
    if step.silenced:
        notes.append(_("during a silence"))
    if step.note == "unstable":
        notes.append(_("unstable: may change again without notice until it settles"))
    return [note for note in notes if note]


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
    if marker.phrases.reading:
        return marker.phrases.reading(number)
    return str(number) if isinstance(number, int) else f"{number:.6g}"


def labelled(marker: Marker, value: object) -> str:
    return _("%(label)s: %(value)s") % {"label": marker.label, "value": value}


def sentence(marker: Marker, value: object) -> str:
    """A sentence for a value that `Label: value` would not make clear. Otherwise empty."""
    return (marker.phrases.sentence and marker.phrases.sentence(value)) or ""


def annotated(text: str, notes: Sequence[str]) -> str:
    listed = _("; ").join(filter(None, notes))
    return _("%(text)s (%(notes)s)") % {"text": text, "notes": listed} if listed else text


def _headline(change: Change, marker: Marker) -> str:
    step = change.steps[-1]
    if step.kind == "left":
        return _("%(label)s is no longer watched") % {"label": marker.label}
    if step.kind == "range" and step.range and not step.note:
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
    if step.note == "unstable":
        is_well = marker.level_of(step.after) == "ok"
        return _("%(label)s is unstable") if is_well else _("%(label)s is unstable, now %(value)s")
    if step.note == "settled":
        return _("%(label)s has settled at %(value)s")
    if step.kind == "failing":
        return _("%(label)s has been unreadable for 15 minutes: %(cause)s")
    if step.cause and step.after == marker.failed:
        return _("%(label)s cannot be read: %(cause)s")
    if step.kind == "joined":
        return _("%(label)s is %(value)s")
    if step.kind == "stayed":
        return _("%(label)s has stayed beyond its usual level for an hour, now at %(value)s")
    if step.kind == "returned" or step.after == change.steps[0].origin != UNKNOWN:
        return _("%(label)s is back to %(value)s")
    if rise := _rise(marker, step):
        return _("%(label)s rose to %(value)s") if rise > 0 else _("%(label)s fell to %(value)s")
    return _("%(label)s changed to %(value)s")


def _rise(marker: Marker, step: Step) -> float:
    if type(step.origin) is int and type(step.after) is int:
        return step.after - step.origin
    return marker.bands.rise(step.origin, step.after) if marker.bands else 0
