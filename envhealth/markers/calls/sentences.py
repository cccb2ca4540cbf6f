"""What is said of calls and jobs."""

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.phrases import Label, Phrases, Tenses, Today, Trouble
from envhealth.core.state import Step
from envhealth.core.tracked import Tracked
from envhealth.infra import clock
from envhealth.markers.calls.rules import REFUSED_KEY, Verdict
from envhealth.words import amounts
from envhealth.words.amounts import duration, moment
from envhealth.words.grammar import clauses


def of_calls(known: Tracked) -> Phrases:
    def latest(today: Today) -> str | None:
        # They have not worked for long enough to count as `ok`.
        return None if known.failing_since else gettext("The latest call succeeded.")

    return Phrases(_calls, _title_of_calls, latest=latest)


def advice_on_calls(known: Tracked) -> Label:
    if known.http_status in REFUSED_KEY:
        return _("The provider refuses the key. Check that it is valid and has credit.")
    if known.http_status == 429:
        return _("The provider limits the rate. Call it less often, or raise your quota.")
    return _("Read the error, and check the provider's status and your network.")


def _calls(trouble: Trouble) -> Tenses:
    return _("Calls to %(name)s are failing"), _("Calls to %(name)s were failing")


def _title_of_calls(step: Step) -> Label | None:
    if step.ends_trouble:
        return _("Calls to %(name)s work again")
    return _("Calls to %(name)s are still failing") if step.event == "worsened" else None


def _job(trouble: Trouble) -> Tenses:
    if trouble.value == "overdue":
        return _("%(name)s is overdue"), _("%(name)s was overdue")
    return _("%(name)s is failing"), _("%(name)s was failing")


def _title_of_job(step: Step) -> Label | None:
    if step.ends_trouble and step.before == "overdue":
        # A new schedule, or the end of a long run, also ends that.
        return _("%(name)s is no longer overdue")
    if step.ends_trouble:
        return _("%(name)s works again")
    if step.event != "worsened":
        return None
    if step.after == "overdue":
        return _("%(name)s is still overdue")
    return _("%(name)s is still failing")


JOB = Phrases(_job, _title_of_job)
JOB_ADVICE = _("Read its log, and check what starts it.")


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


def lasting_cause(known: Tracked, trouble: Verdict) -> str | None:
    """None if all of the cause stays true."""
    if trouble != "hung":
        return None
    return gettext("the run that began at %s took too long") % moment(known.running_since or 0)
