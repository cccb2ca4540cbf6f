"""Causes. They are stored, and shown both while trouble lasts and afterwards.

So each is a phrase without a tense, and any time in it has its date.
"""

import signal
from contextlib import suppress

from django.utils.translation import gettext as _

from envhealth.core.calls import Trouble
from envhealth.core.inputs import Pause
from envhealth.core.state import Tracked
from envhealth.infra import clock


def of_pause(pause: Pause) -> str:
    causes = {
        "rebooted": _("the machine was off or rebooting"),
        "slept": _("the machine was asleep"),
    }
    return causes.get(pause.reason, "")


def of_tracked(known: Tracked, trouble: Trouble) -> str:
    if trouble == "hung":
        return _("still running since %s") % _dated(known.running_since)
    if trouble != "missed":
        return known.error if trouble else ""
    if not known.schedule:
        text = _("no run since %s") % _dated(known.last_at)
    else:
        text = _("no run at %s") % _dated(known.due_at)
    reasons = {
        "rebooted": _("%s, when the machine was off"),
        "slept": _("%s, when the machine slept"),
    }
    return reasons.get(known.pause_reason, "%s") % text


def of_exit(status: int, last_line: str) -> str:
    """`status` is negative for a signal, as in `subprocess`."""
    text = _("exit status %d") % status
    if status < 0:
        with suppress(ValueError):
            text = _("killed by %s") % signal.Signals(-status).name
    return _("%(text)s (%(notes)s)") % {"text": text, "notes": last_line} if last_line else text


def of_cancellation(seconds: float) -> str:
    return _("no answer after %d s") % seconds


def of_lost_run() -> str:
    return _("its process ended without an outcome")


def _dated(at: int | None) -> str:
    moment = clock.local(at or 0)
    return _("%(time)s on %(day)s") % {"time": f"{moment:%H:%M}", "day": moment.date()}
