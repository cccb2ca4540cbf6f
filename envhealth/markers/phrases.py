"""Wording for the built-in markers. `wording.title` fills in the placeholders in their titles."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from envhealth.core.bands import GIB, MIB
from envhealth.core.marker import Phrases
from envhealth.core.state import UNKNOWN, Range, Step

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


def size(amount: float) -> str:
    """Rounded down, so that a reading never appears to be outside its band."""
    if amount < GIB:
        return f"{int(amount / MIB)} MiB"
    return f"{int(amount / GIB * 10) / 10:.1f} GiB".replace(".0 ", " ")


def space_left(amount: float) -> str:
    return _("%(size)s left") % {"size": size(amount)}


def percent(fraction: float) -> str:
    return f"{int(fraction * 1000) / 10:g}%"


def memory_range(ends: Range) -> str | None:
    match = re.fullmatch(r"(\d+)-\d+MiB \d+-(\d+)MiB", " ".join(ends))
    if not match:  # the host has given the marker other bands
        return None
    return _("Memory varies between %(low)s and %(high)s MiB") % {"low": match[1], "high": match[2]}


def of_outlook(name: str) -> Phrases:
    """`name` is the disk's in DISKS, or empty for HOME's."""

    def disk() -> str:
        return _("The disk %s") % name if name else _("The disk")

    def title(step: Step) -> str | None:
        if step.stability or step.after not in ("filling", "steady"):
            return None
        text = _("%s is filling") if step.after == "filling" else _("%s is no longer filling")
        return _with_cause(text % disk(), step)

    def past(value: object) -> str | None:
        return _("%s was filling") % disk() if value == "filling" else None

    return Phrases(title, past=past)


def _with_cause(title: str, step: Step) -> str:
    if not step.cause:
        return title
    return _("%(label)s: %(value)s") % {"label": title, "value": "%(cause)s"}


def _restarts_title(step: Step) -> str | None:
    if step.after == "frequent":
        return _with_cause(_("Restarts are frequent"), step)
    return _("Restarts are no longer frequent") if step.after == "normal" else None


def _oom_title(step: Step) -> str | None:
    if step.stability == "settled" or step.lasted is not None:
        return _("Processes are no longer being killed for lack of memory")
    if step.stability == "unstable":
        return _("Processes keep being killed for lack of memory")
    if not (isinstance(step.origin, int) and isinstance(step.after, int)):
        return None
    count = step.after - step.origin
    text = ngettext(
        "%d process was killed for lack of memory",
        "%d processes were killed for lack of memory",
        count,
    )
    return text % count if count > 0 else None


def of_call(name: str) -> Phrases:
    def title(step: Step) -> str | None:
        titles = {
            "failing": _("%s is failing"),
            "overdue": _("%s is overdue"),
            "ok": _("%s works again"),
        }
        text = None if step.stability else titles.get(str(step.after))
        return text and _with_cause(text % name, step)

    def past(value: object) -> str:
        return (_("%s was overdue") if value == "overdue" else _("%s was failing")) % name

    return Phrases(title, past=past)


def _storage_title(step: Step) -> str | None:
    titles = {
        "ok": _("HOME can take new files again"),
        "read_only": _("HOME is read-only"),
        "no_inodes": _("HOME has run out of inodes"),
        "unwritable": _("HOME cannot be written"),
    }
    return None if step.stability else titles.get(str(step.after))


def _server_title(step: Step) -> str | None:
    if step.stability:
        return None
    if step.after == "error":
        refuses = _("%(label)s refuses writes: %(cause)s")
        return refuses if step.refused else _("%(label)s is unreachable")
    if step.after == "not_configured":
        return _("%(label)s is no longer configured")
    if step.after == "connected":
        back = _("%(label)s is back after %(duration)s")
        return _("%(label)s is connected") if step.lasted is None else back
    return None


def _version_title(step: Step) -> str | None:
    return _("%(label)s is no longer configured") if step.after == "not_configured" else None


def _settings_title(step: Step) -> str:
    if step.after == "wrong":
        return _("These settings of envhealth are wrong, and are not used: %(cause)s")
    return _("envhealth's settings are right again")


def _inbox_title(step: Step) -> str:
    if step.after == "error":
        return _("Notices cannot be delivered: %(cause)s")
    return _("Notices are delivered again")


def _when(wanted: str, text: "StrOrPromise") -> Callable[[object], str | None]:
    """A phrase for one value only."""
    return lambda value: str(text) if value == wanted else None


RESTARTS = Phrases(_restarts_title, past=lambda value: _("Restarts were frequent"))
OOM_KILLS = Phrases(
    _oom_title, past=lambda value: _("Processes kept being killed for lack of memory")
)
STORAGE = Phrases(_storage_title, past=lambda value: _("HOME could not take new files"))
SERVER = Phrases(_server_title, past=_when("error", gettext_lazy("%(label)s was unavailable")))
VERSION = Phrases(_version_title)
SETTINGS = Phrases(_settings_title, past=lambda value: _("A setting of envhealth was wrong"))
INBOX = Phrases(_inbox_title, past=lambda value: _("Notices could not be delivered"))
TICKS = Phrases(past=lambda value: _("Nothing was monitored"))


def of_process(name: str) -> Phrases:
    """The habitat's own name is empty."""
    return Phrases(
        partial(_process_title, name),
        sentence=partial(_process_sentence, name),
        past=partial(_process_past, name),
    )


def _process_past(name: str, value: object) -> str | None:
    texts = {
        "stopped": _("%(name)s was down"),
        "suspended": _("%(name)s was suspended"),
        "restarted": _("%(name)s restarted"),
    }
    return texts.get(str(value), "") % {"name": name or _("The habitat")} or None


def _process_sentence(name: str, value: object) -> str | None:
    texts = {"stopped": _("%(name)s is not running"), "suspended": _("%(name)s is suspended")}
    return texts.get(str(value), "") % {"name": name or _("The habitat")} or None


def _process_title(name: str, step: Step) -> str | None:
    stopped = step.after == "stopped"
    if step.after == UNKNOWN:
        return None
    if step.after == "suspended":
        text = _("%(name)s is suspended")
    elif step.stability == "unstable" and stopped:
        text = _("%(name)s keeps restarting, and is stopped now")
    elif step.stability == "unstable":
        text = _("%(name)s keeps restarting")
    elif stopped:
        text = _("%(name)s has stopped")
    elif step.stability == "settled":
        text = _("%(name)s is running steadily again")
    elif step.origin in (UNKNOWN, step.after):
        return None
    elif step.origin == "suspended" and not step.restarts:
        text = _("%(name)s has resumed")
    elif step.restarts > 1:
        text = _("%(name)s has restarted %(count)d times")
    else:
        text = _("%(name)s has restarted")
    text %= {"name": name or _("The habitat"), "count": step.restarts}
    return _("%(text)s, %(cause)s") % {"text": text, "cause": "%(cause)s"} if step.cause else text
