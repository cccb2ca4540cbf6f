"""What is said of processes, and of how they ended."""

import signal
from contextlib import suppress

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.lives import CrashLoop
from envhealth.core.marker import Marker
from envhealth.core.phrases import Label, Phrases, Sentence, Tenses, Today
from envhealth.core.state import UNKNOWN, IncidentState, Step
from envhealth.markers.processes.rules import FREQUENT, RESTARTED
from envhealth.words import amounts, states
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


def _title(step: Step) -> Label | None:
    if step.event in ("left", "unreadable", "failing") or step.after == UNKNOWN:
        return None
    if step.after == "suspended":
        return _("%(name)s is suspended")
    if step.event == "unstable":
        if step.after == "stopped":
            return _("%(name)s keeps restarting, and is stopped now")
        return _("%(name)s keeps restarting")
    if step.after == "stopped":
        return _("%(name)s has stopped")
    if step.event == "settled":
        return _("%(name)s is running steadily again")
    if step.origin == "suspended" and not step.count:
        return _("%(name)s has resumed")
    if step.origin == "stopped" and step.lasted is not None:
        return _("%(name)s is back after %(duration)s")
    if step.origin == "stopped":
        return _("%(name)s is back")
    if step.count > 1:
        return _("%(name)s has restarted %(count)d times")
    if step.event == "passed":
        return _("%(name)s has had an unplanned restart")
    return _("%(name)s has restarted") if step.count else _("%(name)s has started")


def _value(value: object, today: Today) -> str | None:
    started = amounts.start_time(value)
    return gettext("running since %s") % moment(started, today) if started else None


def _move(step: Step, today: Today) -> str | None:
    if step.event == "settled":
        return None
    at = amounts.start_time(step.after)
    if at and step.origin != "suspended":
        started = gettext("started at %s") % moment(at, today)
        if step.before != "stopped":
            return started
        if step.lasted:
            stopped = gettext("stopped at about %s") % moment(at - step.lasted, today)
            return f"{stopped} → {started}"
        return f"{states.VALUES['stopped']} → {started}"
    if amounts.start_time(step.before):
        after = _value(step.after, today) or states.VALUES.get(str(step.after)) or str(step.after)
        running = gettext("running")
        return f"{running} → {after}"
    return None


def _count(restarts: int) -> str | None:
    return gettext("%d restarts since the last tick") % restarts if restarts > 1 else None


def _past(marker: Marker, incident: IncidentState, today: Today) -> Sentence | None:
    if incident.value != RESTARTED or incident.occurrence <= FREQUENT:
        return None
    # The restarts within a crash loop are not incidents, and so are not counted.
    times = gettext("at least %d times in 30 days") % incident.occurrence
    what = states.fill(_PROCESS[RESTARTED][1], marker).text
    return states.story(what, states.period(incident, today), [times], incident.cause)


PROCESS = Phrases(
    trouble=lambda trouble: _PROCESS.get(trouble.value),
    title=_title,
    value=_value,
    move=_move,
    count=_count,
    past=_past,
    advice={"suspended": _("Resume it, with `fg` or `kill -CONT`.")},
)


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
