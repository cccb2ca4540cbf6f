"""Times, values and levels, written for people."""

import re
from contextlib import suppress
from datetime import datetime

from django.utils.html import format_html, format_html_join
from django.utils.timesince import timesince
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.infra import clock
from envhealth.models import Notification

WORDS = {
    "connected": _("connected"),
    "error": _("error"),
    "not_configured": _("not configured"),
    "unknown": _("unknown"),
    "unstable": _("unstable"),
    "stopped": _("stopped"),
    "steady": _("steady"),
    "filling": _("filling"),
    "ok": _("fine"),
    "read_only": _("read-only"),
    "no_inodes": _("out of inodes"),
    "unwritable": _("unwritable"),
}
UNBROKEN = 24  # a value up to this long stays on one line


def value(shown: object, level: str = "ok") -> str:
    """With a badge's colour if its level is not ok."""
    text = "-" if shown is None else str(WORDS.get(str(shown), shown))
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo and "T" in text:
            text = f"{clock.local(moment):%Y-%m-%d %H:%M:%S}"
    classes = ["eh-value"] if len(text) <= UNBROKEN else []
    classes += [] if level == "ok" else ["eh-badge", f"eh-{level}"]
    return format_html('<span class="{}">{}</span>', " ".join(classes), text)


def prose(text: str) -> str:
    """Text in which no band, such as 1-2GiB, is broken at its hyphen."""
    parts = re.split(r"(\b\d{1,9}-\d{1,9}(?:[MG]iB|%))", text)
    pairs = zip(parts[::2], [*parts[1::2], ""], strict=True)
    return format_html_join("", '{}<span class="eh-value">{}</span>', pairs)


def level(name: str) -> str:
    """A level or a severity, in words."""
    return str(dict(Notification.Severity.choices).get(name, name))


def badge(name: str) -> str:
    return format_html('<span class="eh-value eh-badge eh-{}">{}</span>', name, level(name))


def instance(name: str) -> str:
    return name or gettext("(default)")


def age(moment: datetime | float) -> str:
    if clock.now() - clock.local(moment).timestamp() < 60:
        return gettext("just now")
    return gettext("%(time)s ago") % {"time": timesince(clock.local(moment), depth=1)}


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return "-"
    return format_html(
        '<span class="eh-value">{}</span> '
        '<time class="eh-quiet eh-value" datetime="{}">({})</time>',
        age(moment),
        clock.iso(moment),
        clock.stamp(moment),
    )
