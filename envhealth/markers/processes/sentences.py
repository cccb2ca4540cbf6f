"""What is said of processes, and of how they ended."""

import signal
from contextlib import suppress

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.marker import Label, Phrases, Tenses
from envhealth.core.state import UNKNOWN, CrashLoop, Step
from envhealth.words.amounts import moment
from envhealth.words.grammar import annotated, clauses
from envhealth.words.phrases import trouble_phrases

_PROCESS: dict[object, Tenses] = {
    "stopped": (_("%(name)s is not running"), _("%(name)s was down")),
    "suspended": (_("%(name)s is suspended"), _("%(name)s was suspended")),
    "restarted": (
        _("%(name)s has had an unplanned restart"),
        _("%(name)s had an unplanned restart"),
    ),
}


def _process_change(step: Step) -> Label | None:
    if step.after == "suspended":
        return _("%(name)s is suspended")
    if step.stability == "unstable":
        if step.after == "stopped":
            return _("%(name)s keeps restarting, and is stopped now")
        return _("%(name)s keeps restarting")
    if step.after == "stopped":
        return _("%(name)s has stopped")
    if step.stability == "settled":
        return _("%(name)s is running steadily again")
    if step.after == UNKNOWN:
        return None
    if step.origin == "suspended" and not step.restarts:
        return _("%(name)s has resumed")
    if step.origin == "stopped" and step.lasted is not None:
        return _("%(name)s is back after %(duration)s")
    if step.origin == "stopped":
        return _("%(name)s is back")
    if step.restarts > 1:
        return _("%(name)s has restarted %(restarts)d times")
    if step.reason == "unplanned":
        return _("%(name)s has had an unplanned restart")
    return _("%(name)s has restarted") if step.restarts else _("%(name)s has started")


PROCESS = Phrases(lambda trouble: _PROCESS.get(trouble.value), _process_change)


RESTARTS = trouble_phrases(
    _("Restarts are frequent"), _("Restarts were frequent"), _("Restarts are no longer frequent")
)


def of_restart(cause: str) -> str:
    """`cause` is a `restarts.Cause`."""
    return {
        "version": gettext("a new version"),
        "on purpose": gettext("stopped on purpose"),
        "reboot": gettext("the machine rebooted"),
        "memory": gettext("killed for lack of memory"),
        "probably memory": gettext("probably out of memory"),
    }.get(cause, cause)


def of_crash(error: str, place: str) -> str:
    return annotated(gettext("crashed with %s") % error, [place])


def of_crash_loop(name: str, loop: CrashLoop) -> str:
    facts = {
        "name": name or gettext("the habitat"),
        "count": loop.count,
        "time": moment(loop.since),
    }
    text = gettext("%(count)d restarts of %(name)s since %(time)s") % facts
    return clauses(text, of_restart(loop.cause))


def of_exit(status: int, last_line: str) -> str:
    """`status` is negative for a signal, as in `subprocess`."""
    text = gettext("exit status %d") % status
    if status < 0:
        with suppress(ValueError):
            text = gettext("killed by %s") % signal.Signals(-status).name
    return annotated(text, [last_line])
