"""What is said of disks."""

import dataclasses

from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.phrases import Label, Phrases
from envhealth.words import amounts
from envhealth.words.grammar import clauses
from envhealth.words.phrases import trouble_phrases

USE = dataclasses.replace(
    trouble_phrases(
        _("%(name)s is low on space"),
        _("%(name)s was low on space"),
        _("%(name)s is fine again"),
        critical=_("%(name)s is almost full"),
        unmounted=(_("%(name)s is no longer mounted"), _("%(name)s was not mounted")),
    ),
    advice={"unmounted": _("Mount it again.")},
)
FREE = Phrases(USE.trouble)
OUTLOOK = trouble_phrases(
    _("%(name)s is filling"), _("%(name)s was filling"), _("%(name)s is no longer filling")
)
STORAGE = trouble_phrases(
    _("HOME cannot be written"),
    _("HOME could not be written"),
    _("HOME can be written again"),
    read_only=_("HOME is read-only"),
    no_inodes=_("HOME has run out of inodes"),
)


def name_of(disk: str) -> Label:
    return _("The disk") if disk in ("", "home") else format_lazy(_("The disk {name}"), name=disk)


def of_place(path: object) -> str:
    return gettext("on %s") % path


def of_space(path: object, free: int) -> str:
    return gettext("%(size)s left on %(path)s") % {"size": amounts.size(free), "path": path}


def of_filling(free: float, bytes_a_second: float, place: str) -> tuple[str, str]:
    """The cause while a disk fills, and what stays true of that."""
    facts = {
        "rate": amounts.size(bytes_a_second * 3600),
        "forecast": gettext("full in about %s") % amounts.duration(free / bytes_a_second),
    }
    now = gettext("%(rate)s an hour, %(forecast)s") % facts
    return clauses(now, place), clauses(gettext("%(rate)s an hour") % facts, place)
