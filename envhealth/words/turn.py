"""The sentences that only a turn's context has."""

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from envhealth.core.marker import Marker
from envhealth.core.phrases import Today
from envhealth.core.state import Range
from envhealth.infra import clock
from envhealth.words import amounts, states
from envhealth.words.grammar import explained, sentence, tidy


def no_checks(since: int, today: Today) -> str:
    text = _("Nothing has been checked since %s, so anything may have changed")
    return sentence(text % amounts.moment(since, today))


def no_state() -> str:
    return sentence(_("envhealth has a wrong setting, so the state of your environment is unknown"))


def no_inbox(cause: str) -> str:
    return sentence(explained(_("Your messages cannot be read"), cause))


def at_latest(until: int, today: Today) -> str:
    """A silence may be ended early, and no block takes this back."""
    return _("%s at the latest") % amounts.moment(until, today)


def more(count: int) -> str:
    return sentence(_("Not shown: %d more") % count)


def before_that() -> str:
    return _("Before that:")


def earlier_incidents(count: int) -> str:
    return sentence(capfirst(_("earlier incidents not shown: %d") % count))


def started(marker: Marker, at: int, today: Today) -> str:
    return _about(marker, _("%(name)s started at %(time)s"), time=amounts.moment(at, today))


def removed(marker: Marker) -> str:
    return _about(marker, _("%(label)s is no longer watched"))


def keeps_changing(marker: Marker) -> str:
    return _about(marker, _("The value of %(label)s keeps changing"))


def varies(marker: Marker, ends: Range) -> str:
    return _about(marker, _("%(label)s varies %(range)s"), range=states.span(marker, ends))


def changed(marker: Marker, value: object, was: object = None) -> str:
    text = _about(marker, _("%(label)s changed to %(value)s"), value)
    if was in (None, value):
        return text
    earlier = _("It was %s.") % states.value(marker, was)
    return tidy(f"{text} {earlier}")


def is_now(marker: Marker, value: object) -> str:
    """In place of `changed`, after a sentence about the same marker."""
    return _about(marker, _("It is now at %(value)s"), value)


def now() -> str:
    """`Tuesday 2027-01-05 01:00 +01:00`"""
    at = clock.now()
    return amounts.day(clock.local(at).date()) + clock.stamp(at)[10:]


def _about(marker: Marker, template: str, value: object = "", **more: object) -> str:
    return sentence(states.fill(template, marker, value, **more).text)
