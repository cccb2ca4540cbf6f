"""What is said of processes, and of how they ended."""

import signal
from contextlib import suppress

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.lives import CrashLoop, End
from envhealth.core.marker import Marker
from envhealth.core.observation import as_cause
from envhealth.core.phrases import Label, Phrases, Sentence, Tenses, Today
from envhealth.core.state import UNKNOWN, IncidentState, Step
from envhealth.markers.processes import rules
from envhealth.words import amounts, states
from envhealth.words.amounts import moment
from envhealth.words.grammar import annotated, clauses
from envhealth.words.phrases import trouble_phrases

# The values of incidents that no tick saw while they lasted.
RESTARTED, AWAY = "restarted", "away"

_PROCESS: dict[object, Tenses] = {
    "stopped": (_("%(name)s is not running"), _("%(name)s was down")),
    "suspended": (_("%(name)s is suspended"), _("%(name)s was suspended")),
    RESTARTED: (_("%(name)s has restarted"), _("%(name)s restarted")),
    AWAY: (_("%(name)s is away"), _("%(name)s was away")),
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
    return _title_of_start(step)


def _title_of_start(step: Step) -> Label:
    if step.origin == "suspended" and not step.count:
        return _("%(name)s has resumed")
    if _was_running_already(step):
        return _("%(name)s is now another process")
    if _ends_outage(step):
        return _("%(name)s is back after %(duration)s")
    if step.origin == "stopped":
        return _("%(name)s is back")
    if step.count > 1:
        return _("%(name)s has restarted %(count)d times")
    if step.event == "passed" and step.former_cause:
        return _("%(name)s has restarted: %(cause)s")
    return _("%(name)s has restarted") if step.count else _("%(name)s has started")


def _ends_outage(step: Step) -> bool:
    if step.lasted is None or step.origin == "suspended":
        return False
    return step.origin == "stopped" or step.lasted >= 60


def _was_running_already(step: Step) -> bool:
    """As when a retired command is forgotten, and the ready site is the habitat again.

    A start time is only right to a second or two.
    """
    at = amounts.start_time(step.after)
    return step.origin == "stopped" and not step.count and at is not None and at < step.began_at - 2


def _value(value: object, today: Today) -> str | None:
    started = amounts.start_time(value)
    return gettext("running since %s") % moment(started, today) if started else None


def _move(step: Step, today: Today) -> str | None:
    at = amounts.start_time(step.after)
    if step.event == "settled" or _was_running_already(step):
        return None
    if at and step.origin != "suspended":
        started = gettext("started at %s") % moment(at, today)
        if step.lasted and _ends_outage(step):
            return f"{_stopped(step, today)} → {started}"
        return f"{states.VALUES['stopped']} → {started}" if step.before == "stopped" else started
    if amounts.start_time(step.before):
        after = _value(step.after, today) or states.VALUES.get(str(step.after)) or str(step.after)
        running = gettext("running")
        return f"{running} → {after}"
    return None


def _stopped(step: Step, today: Today) -> str:
    if step.is_approximate:
        return gettext("stopped at about %s") % moment(step.began_at, today)
    return gettext("stopped at %s") % moment(step.began_at, today)


def _count(restarts: int) -> str | None:
    return gettext("%d restarts since the last tick") % restarts if restarts > 1 else None


def _past(marker: Marker, incident: IncidentState, today: Today) -> Sentence | None:
    if incident.value != RESTARTED:
        return None
    times = states.frequency(incident)
    if incident.occurrence > rules.FREQUENT:
        # The restarts within a crash loop are not incidents, and so are not counted.
        times = gettext("at least %d times in 30 days") % incident.occurrence
    at = incident.ended_at or incident.started_at
    what = states.fill(_PROCESS[RESTARTED][1], marker).text
    return states.story(what, amounts.period(at, at, today), [times], incident.cause)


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


def of_ending(end: End) -> str:
    """A reboot is named too, and takes the place of `no sign of a clean stop`."""
    reboot = gettext("the machine rebooted") if end.booted_at else ""
    match rules.ending(end):
        case "crashed":
            how = end.crash
        case "memory":
            how = gettext("killed for lack of memory")
        case "told":
            how = gettext("told to stop")
        case "probably memory":
            how = gettext("probably out of memory")
        case "exited":
            how = of_exit(end.status or 0, end.last_words)
        case "no sign":
            return reboot or gettext("no sign of a clean stop")
        case "lost":
            return ""
    return as_cause(clauses(how, reboot))


def before_start(end: End) -> str:
    """The ending, to stand beside the start that followed it."""
    ending = of_ending(end)
    return ending and as_cause(gettext("before that: %s") % ending)


def of_deploy() -> str:
    return gettext("a new version")


def of_crash(error: str, place: str) -> str:
    return annotated(gettext("crashed with %s") % error, [place])


def of_crash_loop(name: str, loop: CrashLoop) -> str:
    facts = {
        "name": name or gettext("the habitat"),
        "count": loop.count,
        "time": moment(loop.since),
    }
    text = gettext("%(count)d restarts of %(name)s since %(time)s") % facts
    return clauses(text, loop.cause)


def of_exit(status: int, last_line: str) -> str:
    """`status` is negative for a signal, as in `subprocess`."""
    text = gettext("exit status %d") % status
    if status < 0:
        with suppress(ValueError):
            text = gettext("killed by %s") % signal.Signals(-status).name
    return annotated(text, [last_line])
