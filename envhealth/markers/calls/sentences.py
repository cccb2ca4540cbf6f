"""What is said of calls and jobs."""

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.marker import Label, Phrases, Tenses, Trouble
from envhealth.core.state import Step, Tracked
from envhealth.infra import clock
from envhealth.markers.calls.rules import Verdict
from envhealth.words import amounts
from envhealth.words.amounts import duration, moment
from envhealth.words.grammar import clauses


def _calls_change(step: Step) -> Label | None:
    if step.after != "failing":
        return _("Calls to %(name)s work again") if step.after == "ok" else None
    return _("Calls to %(name)s are still failing") if step.reason == "worsened" else None


def _job(trouble: Trouble) -> Tenses:
    if trouble.value == "overdue":
        return _("%(name)s is overdue"), _("%(name)s was overdue")
    return _("%(name)s is failing"), _("%(name)s was failing")


def _job_change(step: Step) -> Label | None:
    if step.after == "ok":
        # A new schedule, or the end of a long run, also ends that.
        was_overdue = step.before == "overdue"
        return _("%(name)s is no longer overdue") if was_overdue else _("%(name)s works again")
    if step.reason == "worsened" and step.after == "overdue":
        return _("%(name)s is still overdue")
    return _("%(name)s is still failing") if step.reason == "worsened" else None


CALLS = Phrases(
    lambda trouble: (_("Calls to %(name)s are failing"), _("Calls to %(name)s were failing")),
    _calls_change,
)


JOB = Phrases(_job, _job_change)


def of_tracked(known: Tracked, trouble: Verdict) -> str:
    if trouble == "hung":
        return gettext("still running since %s") % moment(known.running_since or 0)
    if trouble != "missed":
        return known.error if trouble else ""
    due = moment(known.due_at or 0)
    if not (known.schedule or known.pause_reason):
        text = gettext("no run by %(time)s, %(interval)s after the one before")
        return text % {"time": due, "interval": duration(known.every)}
    reasons = {
        "rebooted": gettext("%s, when the machine was off"),
        "slept": gettext("%s, when the machine slept"),
    }
    return reasons.get(known.pause_reason, "%s") % (gettext("no run at %s") % due)


def of_cancellation(seconds: float) -> str:
    return gettext("no answer after %d s") % seconds


def of_lost_run() -> str:
    return gettext("its process ended without an outcome")


def runs(job: Tracked) -> str:
    """`last run 2027-01-04 03:00 +01:00; next run 2027-01-05 03:00 +01:00`"""
    last = (
        gettext("last run %s") % clock.stamp(job.last_at) if job.last_at else gettext("no run yet")
    )
    if job.running_since:
        last = gettext("running since %s") % clock.stamp(job.running_since)
    return clauses(last, gettext("next run %s") % clock.stamp(job.next_at) if job.next_at else "")


def no_finished_run(checked_at: int) -> str:
    """In place of `fine`, for a job that is not known to work."""
    return gettext("no finished run as of %s") % amounts.moment(checked_at)
