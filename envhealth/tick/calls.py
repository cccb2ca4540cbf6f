"""The readings of the markers `<name>.status`, from the outcomes that `track` has stored."""

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import calls
from envhealth.core.calls import Outcome
from envhealth.core.marker import MAX_CAUSE, Reading
from envhealth.core.state import Job, State
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock
from envhealth.markers import outcomes
from envhealth.markers.builtin import CALL


def observe(
    state: State, now: int, *, reset: bool, writes: bool
) -> tuple[State, dict[str, Reading]]:
    """Return the state with its jobs up to date, and the readings by marker key."""
    known = {} if reset else state.observed.jobs
    jobs, readings = {}, {}
    for name in sorted({*outcomes.names(), *known}):
        latest = [] if reset else outcomes.latest(name)
        if job := calls.update_job(known.get(name), latest, now):
            jobs[name], readings[name + CALL] = job, _job_reading(job, now)
        elif latest and now - latest[-1].at <= calls.FORGOTTEN_AFTER:
            was_failing = state.known(name + CALL) == "failing"
            readings[name + CALL] = _call_reading(latest, now, was_failing=was_failing)
        elif writes and (latest or reset):
            outcomes.forget(name)
    return replace(state, observed=replace(state.observed, jobs=jobs)), readings


def _call_reading(latest: list[Outcome], now: int, *, was_failing: bool) -> Reading:
    if calls.call_status(latest, now, was_failing=was_failing) == "ok":
        return Reading("ok")
    recent = calls.recent(latest, now)
    errors = [call.error for call in recent if call.error]
    facts = {"failed": len(errors), "calls": len(recent), "error": errors[-1]}
    return _reading(
        "failing", _("%(failed)d of the last %(calls)d calls failed: %(error)s") % facts
    )


def _job_reading(job: Job, now: int) -> Reading:
    status = calls.job_status(job, now)
    facts = {"every": clock.duration(job.every), "time": clock.stamp(job.alive_at)}
    details = {
        "failing": _("the last run failed: %s") % job.error,
        "overdue": _("it is due every %(every)s, and has not succeeded since %(time)s") % facts,
    }
    return _reading(status, details.get(status, ""))


def _reading(status: str, detail: str) -> Reading:
    return Reading(status, shorten(one_line(detail), MAX_CAUSE))
