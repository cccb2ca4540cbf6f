"""The sentences that only a turn's context has."""

import re
from datetime import date

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from envhealth.core.marker import Marker
from envhealth.core.state import Range
from envhealth.infra import clock
from envhealth.words import amounts, states
from envhealth.words.grammar import explained, sentence, tidy
from envhealth.words.states import Sentence


def count_standing(block: str) -> int:
    """How many lines start as `states.standing` makes them."""
    levels = "|".join(states.level(level).lower() for level in ("warning", "critical"))
    return len(re.findall(rf"^\W*(?:{levels})[:：]", block, re.MULTILINE))


def no_checks(since: int, today: date | None) -> Sentence:
    text = _("Nothing has been checked since %s, so anything may have changed")
    return plain(text % amounts.moment(since, today))


def no_state() -> Sentence:
    return plain(_("envhealth has a wrong setting, so the state of your environment is unknown"))


def no_inbox(cause: str) -> Sentence:
    gist = _("Your messages cannot be read")
    return Sentence(gist, sentence(explained(gist, cause)))


def at_latest(until: int, today: date | None) -> str:
    """A silence may be ended early, and no block takes this back."""
    return _("%s at the latest") % amounts.moment(until, today)


def more(count: int) -> Sentence:
    return plain(_("Not shown: %d more") % count)


def earlier_incidents(count: int) -> Sentence:
    return plain(capfirst(_("earlier incidents not shown: %d") % count))


def plain(text: str) -> Sentence:
    return Sentence(sentence(text), sentence(text))


def started(marker: Marker, at: int, today: date | None) -> Sentence:
    time = amounts.moment(at, today)
    return plain(states.fill(_("%(name)s started at %(time)s"), marker, "", "", time=time))


def current_value(
    marker: Marker, value: object, ends: Range | None, *, is_unstable: bool, was: object = None
) -> Sentence:
    """`value` is None for a marker that was removed."""
    changed, varies, unstable, removed = _value_templates()
    template = (
        removed if value is None else unstable if is_unstable else varies if ends else changed
    )
    gist = sentence(states.fill(template, marker, value, "", range=ends and states.span(ends)))
    if was in (None, value) or template != changed:
        return Sentence(gist, gist)
    earlier = _("It was %s.") % states.value(marker, was)
    return Sentence(gist, tidy(f"{gist} {earlier}"))


def last_value(marker: Marker, text: str) -> str | None:
    """The text from the last `current_value` of this marker in it onwards, if it has any."""
    filled = (states.fill(t, marker, "\0", "", range="\0") for t in _value_templates())
    openings = "|".join(re.escape(part.partition("\0")[0].rstrip()) for part in filled)
    found = list(re.finditer(rf"(?:^\W*|[.。] ?)({openings})", text, re.MULTILINE))
    return text[found[-1].start(1) :] if found else None


def now() -> str:
    """`Tuesday 2027-01-05 01:00 +01:00`"""
    at = clock.now()
    return amounts.day(clock.local(at).date()) + clock.stamp(at)[10:]


def _value_templates() -> tuple[str, str, str, str]:
    return (
        _("%(label)s changed to %(value)s"),
        _("%(label)s varies %(range)s"),
        _("The value of %(label)s keeps changing"),
        _("%(label)s is no longer watched"),
    )
