"""The readings of the markers `<name>.status`, from the outcomes that `track` has stored."""

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import calls
from envhealth.core.calls import Outcome
from envhealth.core.marker import MAX_CAUSE, Reading
from envhealth.core.state import Job, Observed, State
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock
from envhealth.markers import outcomes
from envhealth.markers.builtin import CALL


def observe(
    state: State, now: int, *, reset: bool, writes: bool
) -> tuple[State, dict[str, Reading]]:
    """Return the state with its jobs up to date, and the readings by marker key."""
    known = Observed() if reset else state.observed
    jobs, failed_at, readings = {}, {}, {}
    for name in sorted({*outcomes.names(), *known.jobs, *known.failed_at}):
        key, latest = name + CALL, [] if reset else outcomes.latest(name)
        if job := calls.update_job(known.jobs.get(name), latest, now):
            jobs[name], readings[key] = job, _job_reading(job, now)
        elif latest and now - latest[-1].at <= calls.FORGOTTEN_AFTER:
            readings[key] = _call_reading(latest, now, was_failing=state.known(key) == "failing")
            if readings[key].value == "failing":
                failed_at[name] = max(call.at for call in latest if call.error)
        elif name in known.failed_at:  # HOME was wiped, which does not mean that it works again
            readings[key], incident = Reading("ok"), state.open_incidents.get(key)
            if incident and abs(now - known.failed_at[name]) <= calls.RECENT:
                readings[key] = Reading("failing", incident.cause)
                failed_at[name] = known.failed_at[name]
        elif writes and (latest or reset):
            outcomes.forget(name)
    observed = replace(state.observed, jobs=jobs, failed_at=failed_at)
    return replace(state, observed=observed), readings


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
