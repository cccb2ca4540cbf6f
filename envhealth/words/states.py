"""How a marker is, or was: its value, its trouble and its incidents."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.observation import MAX_CAUSE
from envhealth.core.phrases import Label, Sentence, Tenses, Today, Trouble
from envhealth.core.silences import Silence
from envhealth.core.state import UNKNOWN, Condition, IncidentState, Range
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock
from envhealth.words import amounts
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
    "away": gettext_lazy("away"),
    "normal": gettext_lazy("normal"),
    "frequent": gettext_lazy("frequent"),
    "failing": gettext_lazy("failing"),
    "overdue": gettext_lazy("overdue"),
    "paused": gettext_lazy("paused"),
}


def level(grade: str) -> str:
    """A level or a severity."""
    return str(LEVELS.get(grade, grade))


def value(marker: Marker, raw: object, today: Today = None) -> str:
    """A host's own values are shown as they are."""
    if own := marker.phrases.value(raw, today):
        return own
    return str(VALUES.get(str(raw), raw) if marker.is_builtin else raw)


def reading(marker: Marker, number: float | None) -> str:
    if number is None:
        return ""
    if marker.format:
        with suppress(Exception):  # the tick reports a host's function that fails
            return shorten(one_line(str(marker.format(number))), 100)
    return str(number) if isinstance(number, int) else f"{number:.6g}"


def span(marker: Marker, ends: Range) -> str:
    low, high = marker.bands.ends_in_words(*ends) if marker.bands else ends
    return _("between %(low)s and %(high)s") % {"low": low, "high": high}


def usually(marker: Marker, ends: Range) -> str:
    return _("usually %s") % span(marker, ends)


def advice(marker: Marker, raw: Value) -> str:
    if raw == UNKNOWN:
        return _("Fix what keeps it from being read.")
    text = marker.phrases.advice.get(raw, marker.advice)
    return shorten(one_line(str(text)), 200)


class Filled(NamedTuple):
    """A template that has been filled in, and the names of the facts that it has used."""

    text: str
    used: set[str]

    @property
    def has_cause(self) -> bool:
        return bool(self.used & {"cause", "missing"})


class _Facts(dict[str, object]):
    """Notes which of its keys are looked up."""

    used: set[str]

    def __getitem__(self, name: str) -> object:
        self.used.add(name)
        return super().__getitem__(name)


def fill(template: Label, marker: Marker, raw: object = "", **more: object) -> Filled:
    facts = _Facts(label=marker.label, name=marker.name, value=value(marker, raw), **more)
    facts.used = set()
    return Filled(tidy(str(template) % facts), facts.used)


def is_growing(marker: Marker, trouble: Trouble) -> bool:
    is_band = marker.bands is not None and trouble.value in marker.bands
    return marker.may_grow and is_band and marker.level_of(trouble.value) == "ok"


def is_lower_worse(marker: Marker) -> bool:
    return marker.bands is not None and marker.bands.direction < 0


def names(missing: Iterable[str]) -> str:
    return shorten(_(", ").join(missing), MAX_CAUSE)


def detail(cause: str, missing: tuple[str, ...] = ()) -> str:
    """A cause, as it is given after a sentence."""
    return _("%s missing") % names(missing) if cause and missing else cause


def tenses(marker: Marker, trouble: Trouble, *, public: bool = False) -> Tenses:
    """Templates for the trouble as it is, and as it was. With `public`, they have no value."""
    if trouble.value == UNKNOWN:
        return _("%(label)s cannot be read"), _("%(label)s could not be read")
    if is_growing(marker, trouble):
        if is_lower_worse(marker):
            return _("%(label)s keeps falling"), _("%(label)s kept falling")
        if public:
            return _("%(label)s keeps growing"), _("%(label)s kept growing")
        return _("%(label)s keeps growing, now at %(value)s"), _("%(label)s kept growing")
    if own := marker.phrases.trouble(trouble):
        return own
    was = _("There was a problem with %(label)s")
    if public:
        return _("There is a problem with %(label)s"), was
    if marker.bands:
        return _("%(label)s reached %(value)s"), was
    return _("%(label)s reads %(value)s"), was


def _say(template: Label, marker: Marker, trouble: Trouble) -> Filled:
    missing = names(trouble.missing)
    return fill(template, marker, trouble.value, cause=trouble.cause, missing=missing)


def present(
    marker: Marker, trouble: Trouble, today: Today = None, *, public: bool = False
) -> Sentence:
    """`The disk is almost full (since 13:10): 712 MiB left.` `public` has no value or cause."""
    if public:
        trouble = replace(trouble, cause="", missing=(), number=None, values={})
    now, was = tenses(marker, trouble, public=public)
    if trouble.is_unstable and not marker.is_counter:
        # It may be fine at this moment, so its trouble is given in the past tense.
        filled = _say(was, marker, trouble)
        what = _("%s on and off, and that may go on") % filled.text
    else:
        filled = _say(now, marker, trouble)
        what = filled.text

    notes, details = [], []
    if trouble.since:
        notes.append(_("since %s") % amounts.moment(trouble.since, today))
    if trouble.is_last_known:
        notes.append(_("as last measured"))
    if not is_growing(marker, trouble):
        details.append(reading(marker, trouble.number))
    if not filled.has_cause:
        details.append(detail(trouble.cause, trouble.missing))
    gist = tidy(annotated(what, notes))
    text = sentence(explained(gist, clauses(*details)))
    if not trouble.is_unstable and (latest := marker.phrases.latest(today)):
        text = tidy(f"{text} {latest}")
    return Sentence(gist, text)


def headline(marker: Marker, condition: Condition) -> str:
    """`The habitat is not running`"""
    trouble = Trouble(condition.value, condition.level, missing=condition.missing)
    return _say(tenses(marker, trouble)[0], marker, trouble).text


def standing(grade: str, what: str) -> str:
    """`critical: Redis is unavailable.`"""
    return tidy(explained(level(grade).lower(), what))


def past(
    marker: Marker, incident: IncidentState, today: Today = None, *, public: bool = False
) -> Sentence:
    """`Redis was unavailable from 2027-01-04 02:15 to 05:12 (2 h 57 min): out of memory.`"""
    if public:
        incident = replace(incident, cause="", missing=())
    if own := marker.phrases.past(marker, incident, today):
        return own
    trouble = Trouble(incident.value, incident.level, incident.cause, incident.missing)
    filled = _say(tenses(marker, trouble, public=public)[1], marker, trouble)
    what = filled.text
    if incident.was_unstable and not marker.is_counter:
        what = _("%s on and off") % what

    notes = [length(incident)]
    # A sentence of the marker's own says what the value was, unless that is one of many bands.
    has_degrees = marker.bands is not None or marker.phrases.trouble(trouble) is None
    if has_degrees and not public and incident.value not in (UNKNOWN, *marker.other_values):
        notes.append(_("%s at worst") % shorten(str(incident.value), 30))
    why = "" if filled.has_cause else detail(incident.cause, incident.missing)
    return story(what, period(incident, today), [*notes, frequency(incident)], why)


def story(what: str, when: str, notes: Iterable[str], why: str) -> Sentence:
    """`What when (notes): why.`"""
    gist = tidy(_("%(what)s %(period)s") % {"what": what, "period": when})
    return Sentence(gist, sentence(explained(annotated(gist, notes), why)))


def length(incident: IncidentState) -> str:
    """Empty if it is under a minute, or the incident is open."""
    lasted = (incident.ended_at or 0) - incident.started_at
    return amounts.duration(lasted) if lasted >= 60 else ""


def frequency(incident: IncidentState) -> str:
    if incident.occurrence > 2:
        return _("%d times in 30 days") % incident.occurrence
    return _("the second time in 30 days") if incident.occurrence == 2 else ""


def period(incident: IncidentState, today: Today = None) -> str:
    began, ended = incident.started_at, incident.ended_at
    if ended is None:
        return _("from %s onwards") % amounts.moment(began, today)
    return amounts.period(began, ended, today, about=incident.is_approximate)


def silence(active: Silence, markers: Mapping[str, Marker], until: str = "") -> str:
    facts = {"time": until or clock.stamp(active.until)}
    text = _("Changes are silenced until %(time)s") % facts
    if active.keys is not None:
        facts["markers"] = _(", ").join(str(markers[key].label) for key in active.keys)
        text = _("Changes of %(markers)s are silenced until %(time)s") % facts
    return tidy(annotated(text, [active.reason]))
