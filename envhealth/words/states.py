"""How a marker is, or was: its value, its trouble and its incidents."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from envhealth.core.incidents import FREQUENT, RESTARTED
from envhealth.core.marker import LIST_SEPARATOR, Marker, Trouble
from envhealth.core.silences import Silence
from envhealth.core.state import UNKNOWN, UNMOUNTED, IncidentState, Range
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock
from envhealth.words import amounts, causes
from envhealth.words.grammar import annotated, clauses, explained, sentence, tidy

LEVELS = {
    "info": gettext_lazy("Info"),
    "warning": gettext_lazy("Warning"),
    "critical": gettext_lazy("Critical"),
}
VALUES = {
    "connected": gettext_lazy("connected"),
    "error": gettext_lazy("error"),
    "not_configured": gettext_lazy("not configured"),
    "unknown": gettext_lazy("unknown"),
    "unstable": gettext_lazy("unstable"),
    "stopped": gettext_lazy("stopped"),
    "steady": gettext_lazy("steady"),
    "filling": gettext_lazy("filling"),
    "ok": gettext_lazy("fine"),
    "wrong": gettext_lazy("wrong"),
    "read_only": gettext_lazy("read-only"),
    "no_inodes": gettext_lazy("out of inodes"),
    "unwritable": gettext_lazy("unwritable"),
    "unmounted": gettext_lazy("not mounted"),
    "suspended": gettext_lazy("suspended"),
    "restarted": gettext_lazy("restarted"),
    "normal": gettext_lazy("normal"),
    "frequent": gettext_lazy("frequent"),
    "failing": gettext_lazy("failing"),
    "overdue": gettext_lazy("overdue"),
    "paused": gettext_lazy("paused"),
}


class Sentence(NamedTuple):
    """`text` starts with `gist`. The rest is a reading or a cause, which may differ each time."""

    gist: str
    text: str


def level(grade: str) -> str:
    """A level or a severity."""
    return str(LEVELS.get(grade, grade))


def value(marker: Marker, raw: object, today: date | None = None) -> str:
    """A host's own values are shown as they are."""
    if marker.is_process and (started := amounts.start_time(raw)):
        return _("running since %s") % amounts.moment(started, today)
    return str(VALUES.get(str(raw), raw) if marker.is_builtin else raw)


def reading(marker: Marker, number: float | None) -> str:
    if number is None:
        return ""
    if marker.format:
        with suppress(Exception):  # the tick reports a host's function that fails
            return shorten(one_line(str(marker.format(number))), 100)
    return str(number) if isinstance(number, int) else f"{number:.6g}"


def span(ends: Range) -> str:
    """Bands such as `0-512MiB` and `512-1024MiB` read as one span."""
    if match := re.fullmatch(r"(\d+)-\d+MiB \d+-(\d+)MiB", f"{ends[0]} {ends[1]}"):
        ends = match[1], f"{match[2]} MiB"
    return _("between %(low)s and %(high)s") % {"low": ends[0], "high": ends[1]}


def usually(ends: Range) -> str:
    return _("usually %s") % span(ends)


def advice(marker: Marker, raw: object) -> str:
    if marker.is_process and raw == "suspended":
        return _("Resume it, with `fg` or `kill -CONT`.")
    # The marker's own advice is about its bad bands.
    other = {UNKNOWN: _("Fix what keeps it from being read."), UNMOUNTED: _("Mount it again.")}
    return other.get(str(raw)) or shorten(one_line(str(marker.advice)), 200)


def fill(template: str, marker: Marker, raw: object, cause: str, **more: object) -> str:
    facts = {"label": marker.label, "name": marker.name, "value": value(marker, raw)}
    return tidy(template % (facts | more | {"cause": cause}))


def is_growing(marker: Marker, trouble: Trouble) -> bool:
    is_band = marker.bands is not None and trouble.value in marker.bands
    return marker.may_grow and is_band and marker.level_of(trouble.value) == "ok"


def is_lower_worse(marker: Marker) -> bool:
    return marker.bands is not None and marker.bands.direction < 0


def detail(marker: Marker, cause: str) -> str:
    cause = cause.replace(LIST_SEPARATOR, _(", ")) if marker.lists_missing else cause
    return str(marker.phrases.detail) % cause if cause else ""


def tenses(marker: Marker, trouble: Trouble, *, public: bool = False) -> tuple[str, str]:
    """Templates for the trouble as it is, and as it was. With `public`, they have no value."""
    if trouble.value == UNKNOWN:
        return _("%(label)s cannot be read"), _("%(label)s could not be read")
    if is_growing(marker, trouble) and is_lower_worse(marker):
        return _("%(label)s keeps falling"), _("%(label)s kept falling")
    if is_growing(marker, trouble):
        now = _("%(label)s keeps growing, now at %(value)s")
        return _("%(label)s keeps growing") if public else now, _("%(label)s kept growing")
    now = _("There is a problem with %(label)s") if public else _("%(label)s reached %(value)s")
    if not (public or marker.bands):
        now = _("%(label)s reads %(value)s")
    own = marker.phrases.trouble(trouble)
    return (str(own[0]), str(own[1])) if own else (now, _("There was a problem with %(label)s"))


def present(
    marker: Marker,
    trouble: Trouble,
    began: int | None = None,
    number: float | None = None,
    *,
    today: date | None = None,
    is_unstable: bool = False,
    is_last_known: bool = False,
    public: bool = False,
) -> Sentence:
    """`The disk is almost full (since 13:10): 712 MiB left.` `public` has no value or cause."""
    trouble = Trouble(trouble.value, trouble.level) if public else trouble
    # An unstable marker may be fine at this moment, so its trouble is given in the past tense.
    comes_and_goes = is_unstable and not marker.is_counter
    template = tenses(marker, trouble, public=public)[comes_and_goes]
    what = fill(template, marker, trouble.value, trouble.cause)
    what = _("%s on and off, and that may go on") % what if comes_and_goes else what
    since = _("since %s") % amounts.moment(began, today) if began else ""
    notes = [since, _("as last measured") if is_last_known else ""]
    gist = tidy(annotated(what, notes))
    details = [
        "" if public or is_growing(marker, trouble) else reading(marker, number),
        "" if "%(cause)s" in template else detail(marker, trouble.cause),
    ]
    return Sentence(gist, sentence(explained(gist, clauses(*details))))


def with_latest_success(what: Sentence) -> Sentence:
    """For calls that have not worked for long enough to count as `ok`."""
    return Sentence(what.gist, tidy(what.text + " " + _("The latest call succeeded.")))


def standing(grade: str, what: Sentence) -> Sentence:
    """`critical: Redis is unavailable.`"""
    return Sentence(*(tidy(explained(level(grade).lower(), part)) for part in what))


def past(
    marker: Marker, incident: IncidentState, today: date | None = None, *, public: bool = False
) -> Sentence:
    """`Redis was unavailable from 2027-01-04 02:15 to 05:12 (2 h 57 min): out of memory.`"""
    cause = causes.when_over(incident.cause)
    trouble = Trouble(incident.value, incident.level, "" if public else cause)
    template = tenses(marker, trouble, public=public)[1]
    what = fill(template, marker, incident.value, trouble.cause)
    what = _("%s on and off") % what if incident.was_unstable and not marker.is_counter else what
    when = period(marker, incident, today)
    gist = tidy(_("%(what)s %(period)s") % {"what": what, "period": when})

    lasted = (incident.ended_at or 0) - incident.started_at
    notes = [amounts.duration(lasted)] if lasted >= 60 else []
    has_degrees = marker.bands or not marker.is_builtin
    if has_degrees and not public and incident.value not in (UNKNOWN, UNMOUNTED):
        notes.append(_("%s at worst") % shorten(str(incident.value), 30))
    # The last reading of a built-in band's detail would belie the worst value.
    is_reading = marker.bands and marker.is_builtin and not is_growing(marker, trouble)
    is_given = "%(cause)s" in template or (is_reading and incident.value != UNKNOWN)
    why = "" if is_given else detail(marker, trouble.cause)
    return Sentence(gist, sentence(explained(annotated(gist, [*notes, _count(incident)]), why)))


def _count(incident: IncidentState) -> str:
    if incident.value == RESTARTED and incident.occurrence > FREQUENT:
        # The restarts within a crash loop are not incidents, and so are not counted.
        return _("at least %d times in 30 days") % incident.occurrence
    if incident.occurrence > 2:
        return _("%d times in 30 days") % incident.occurrence
    return _("the second time in 30 days") if incident.occurrence == 2 else ""


def period(marker: Marker, incident: IncidentState, today: date | None = None) -> str:
    if incident.ended_at is None:
        return _("from %s onwards") % amounts.moment(incident.started_at, today)
    return amounts.period(incident.started_at, incident.ended_at, today, about=marker.is_process)


def silence(active: Silence, markers: Mapping[str, Marker], until: str = "") -> str:
    facts = {"time": until or clock.stamp(active.until)}
    text = _("Changes are silenced until %(time)s") % facts
    if active.keys is not None:
        facts["markers"] = _(", ").join(str(markers[key].label) for key in active.keys)
        text = _("Changes of %(markers)s are silenced until %(time)s") % facts
    return tidy(annotated(text, [active.reason]))
