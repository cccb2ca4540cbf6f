"""What is said of calls and jobs."""

from collections.abc import Callable
from functools import partial

from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.marker import Marker
from envhealth.core.phrases import Label, Phrases, Sentence, Tenses, Today, Trouble
from envhealth.core.state import IncidentState, Step
from envhealth.core.tracked import Tracked
from envhealth.infra import clock
from envhealth.markers.calls.rules import Verdict
from envhealth.words import amounts, states
from envhealth.words.amounts import duration, moment
from envhealth.words.grammar import clauses, tidy

TIMED_OUT = (408, 499)  # statuses below 500 that find no fault with the request


def of_calls(known: Tracked) -> Phrases:
    def latest(today: Today) -> str | None:
        if not (known.failing_since and known.recent):
            # They have not worked for long enough to count as `ok`.
            return gettext("The latest call succeeded.")
        return gettext("The latest call failed at %s.") % moment(known.recent[-1][0], today)

    def failed(marker: Marker, count: int) -> str:
        one_or_more = ngettext(
            "%(count)d call to %(name)s failed", "%(count)d calls to %(name)s failed", count
        )
        return states.fill(one_or_more, marker, count=count).text

    return Phrases(
        _calls,
        _title_of_calls,
        count=lambda count: ngettext("%d call failed", "%d calls failed", count) % count,
        latest=latest,
        past=partial(_past, failed),
    )


def advice_on_calls(known: Tracked) -> Label:
    status, refusal = known.http_status, known.refusal
    if refusal and known.failing_since is None:  # a call has succeeded since
        return ""
    if refusal == "key":
        return _("The provider refuses the key. Renew it, or check that the right one is set.")
    if refusal == "credit":
        return _("The account has no credit left. Add credit, or raise its spending limit.")
    if status == 429:
        return _("The provider limits the rate. Call it less often, or raise your quota.")
    if status == 403:
        return _("The provider denies access. Read the error, and check the account's permissions.")
    if 400 <= status < 500 and status not in TIMED_OUT:
        return _("The provider refuses the request. Read the error, and change what is sent.")
    return _("Read the error, and check the provider's status and your network.")


def _past(
    failed: Callable[[Marker, int], str], marker: Marker, incident: IncidentState, today: Today
) -> Sentence | None:
    """`3 calls to model failed at about 05:55: timed out. The next, at 14:45, succeeded.`"""
    began, ended = incident.started_at, incident.ended_at
    if incident.value != "failing" or ended is None:
        return None
    notes = [states.frequency(incident)]
    if not incident.count:
        # It has no failure of its own, as when a failing job is no longer overdue. Or it is from
        # version 0.3, whose end may be hours after the last failure.
        was = states.fill(states.tenses(marker, Trouble("failing", "warning"))[1], marker).text
        return states.story(was, amounts.period(began, began, today), notes, incident.cause)

    if ended - began >= amounts.A_MOMENT:
        notes.insert(0, states.length(incident))
    if incident.was_unstable:
        notes.insert(0, gettext("with successes in between"))
    when = amounts.period_of_events(began, ended, today)
    told = states.story(failed(marker, incident.count), when, notes, incident.cause)
    if incident.recovered_at is None:
        return told
    at = moment(incident.recovered_at, clock.local(ended).date())
    recovery = gettext("The next, at %s, succeeded.") % at
    return Sentence(told.gist, tidy(f"{told.text} {recovery}"))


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


def of_job(name: str, known: Tracked) -> Phrases:
    def latest(today: Today) -> str | None:
        if not (known.failing_since and known.failures and known.last_failed_at):
            return None
        return gettext("It last failed at %s.") % moment(known.last_failed_at, today)

    def failed(marker: Marker, count: int) -> str:
        one_or_more = ngettext(
            "%(count)d run of the job %(name)s failed",
            "%(count)d runs of the job %(name)s failed",
            count,
        )
        return one_or_more % {"count": count, "name": name}

    return Phrases(
        _job,
        _title_of_job,
        count=lambda count: ngettext("%d run failed", "%d runs failed", count) % count,
        latest=latest,
        past=partial(_past, failed),
    )


def _attempts_failed(marker: Marker, count: int) -> str:
    one_or_more = ngettext(
        "%(count)d attempt at %(name)s failed", "%(count)d attempts at %(name)s failed", count
    )
    return states.fill(one_or_more, marker, count=count).text


# For a name that is no longer tracked, and could have been a call or a job.
RETIRED = Phrases(
    _job,
    _title_of_job,
    count=lambda count: ngettext("%d attempt failed", "%d attempts failed", count) % count,
    past=partial(_past, _attempts_failed),
)
JOB_ADVICE = _("Read its log, and check what starts it.")


def of_tracked(known: Tracked, trouble: Verdict) -> str:
    if trouble == "hung":
        return gettext("still running since %s") % moment(known.running_since or 0)
    if trouble != "missed":
        return known.error if trouble else ""
    if known.schedule:
        return _missed_time(known)
    return _missed_interval(known, gettext("it runs %(interval)s, and last ran %(time)s"))


def lasting_cause(known: Tracked, trouble: Verdict) -> str | None:
    """None if all of the cause stays true."""
    if trouble == "hung":
        return gettext("the run that began at %s took too long") % moment(known.running_since or 0)
    if trouble == "missed" and not known.schedule:
        return _missed_interval(known, gettext("it runs %(interval)s, and had last run %(time)s"))
    return None


def _missed_time(known: Tracked) -> str:
    missed = gettext("no run at %s") % moment(known.due_at or 0)
    if known.pause_reason == "rebooted":
        missed = gettext("%s, when the machine was off") % missed
    elif known.pause_reason == "slept":
        missed = gettext("%s, when the machine slept") % missed
    if not known.last_at:
        return clauses(missed, gettext("no earlier run is on record"))
    return clauses(missed, gettext("the run before was at %s") % moment(known.last_at))


def _missed_interval(known: Tracked, template: str) -> str:
    if known.recent and known.recent[-1][0] != known.last_at:
        # Runs that end in an ignored error do not count, so it has run and is late all the same.
        template = gettext("it runs %(interval)s, and its last result was %(time)s")
    last = known.recent[-1][0] if known.recent else known.last_at
    return tidy(template % {"interval": _interval(known.every), "time": amounts.period(last, last)})


def _interval(seconds: int) -> str:
    if seconds < 90:
        return gettext("at least every minute") if seconds < 60 else gettext("every minute")
    named = {3600: gettext("hourly"), 86400: gettext("daily"), 7 * 86400: gettext("weekly")}
    return named.get(seconds) or gettext("every %s") % duration(seconds)


def of_cancellation(seconds: float) -> str:
    return gettext("cancelled after %d s") % seconds


def of_cut_off(seconds: float) -> str:
    return gettext("cut off by a signal to its process after %d s") % round(seconds)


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
