"""The status of a tracked call or job. It changes only on evidence: silence is not success."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Count, Level, Text, Time
from envhealth.core.inputs import Pause
from envhealth.core.state import LastTick, Uptime
from envhealth.core.tracked import Refusal, Run, Tracked
from envhealth.markers.calls import refusals

LATEST = 10  # how many calls are considered
RECENT = 30 * 60
FEWEST_FAILURES = 3
SUCCESSES_TO_RECOVER = 5
CRITICAL_AFTER = 3600
FORGOTTEN_AFTER = 8 * 86400
MAX_RUNS = 50  # of one job that are followed at once. The oldest are the first to be late.

# Why a name is not ok. `missed` and `hung` both read `overdue`.
Verdict = Literal["", "failing", "missed", "hung"]


class Outcome(Struct, frozen=True, omit_defaults=True):
    """One line of a name's file in HOME."""

    at: Time
    error: Text = ""  # empty for a success
    every: Count = 0  # seconds
    id: Text = ""
    http_status: Count = 0
    refusal: Refusal = ""
    run: Text = ""  # the id of the job's run that begins or ends
    is_start: bool = False
    process: Text = ""  # the one in which the run has begun
    is_lost: bool = False  # another process has found that the run's process is gone
    is_removed: bool = False  # its line has been removed from the crontab
    is_neither: bool = False  # it has ended with neither a success nor a failure


class Schedule(Struct, frozen=True):
    """When a job should run. `next_after` gives the first such time after another, if any."""

    text: str  # empty for a job that is tracked with `every`
    next_after: Callable[[int], int | None]
    grace: int
    limit: int | None = None


UNSCHEDULED = Schedule("", lambda after: None, grace=0)  # it can fail, but is never late


def without_repeats(known: Tracked, outcomes: Iterable[Outcome]) -> list[Outcome]:
    """A tick and a later run may both find a run lost, or find that just after its real end."""
    running, kept = {run.id for run in known.runs}, []
    for outcome in outcomes:
        if outcome.is_lost and outcome.run not in running:
            continue
        if outcome.is_start:
            running.add(outcome.run)
        else:
            running.discard(outcome.run)
        kept.append(outcome)
    return kept


def add(known: Tracked, outcomes: Iterable[Outcome], now: int) -> Tracked:
    """Add the outcomes that no tick has read yet, oldest first."""
    for outcome in outcomes:
        at = min(outcome.at, now)
        known = replace(known, last_at=at, is_removed=outcome.is_removed)
        known = replace(known, read_up_to=outcome.id or known.read_up_to)
        known = replace(known, every=outcome.every or known.every)
        if outcome.is_start:
            runs = (*known.runs, Run(outcome.run, at, outcome.process))
            known = replace(known, runs=runs[:MAX_RUNS], has_runs=True)
            continue
        known = replace(known, runs=tuple(run for run in known.runs if run.id != outcome.run))
        if not (outcome.is_neither or outcome.is_removed):
            known = _with_result(known, outcome, at)
    return known


def _with_result(known: Tracked, outcome: Outcome, at: int) -> Tracked:
    recent = (*known.recent, (at, bool(outcome.error)))[-LATEST:]
    if not outcome.error:
        recovered_at = known.recovered_at if known.failing_since is None else at
        return replace(known, recent=recent, failing_since=None, recovered_at=recovered_at)
    if _begins_a_series(known, at):
        known = replace(known, failures=0, first_failed_at=at)
    return replace(
        known,
        recent=recent,
        failing_since=known.failing_since or at,
        error=outcome.error,
        http_status=outcome.http_status,
        refusal=outcome.refusal or refusals.find(outcome.http_status),
        failures=known.failures + 1,
        last_failed_at=at,
        recovered_at=None,
    )


def _begins_a_series(known: Tracked, at: int) -> bool:
    """Whether a failure has no earlier ones that could be part of the same alarm."""
    if not known.failures:
        return True
    if known.failing_since is not None:
        return False
    return known.is_job or not any(_lately(known, at))


def _lately(known: Tracked, now: int) -> list[bool]:
    """Whether each of the latest calls has failed, of those in the last half hour."""
    return [has_failed for at, has_failed in known.recent if now - at <= RECENT]


def judge_call(known: Tracked, now: int) -> tuple[Tracked, Verdict]:
    failed, lately = [has_failed for _, has_failed in known.recent], _lately(known, now)
    if known.failing_since is None and not (any(failed[-SUCCESSES_TO_RECOVER:]) and any(lately)):
        # The failures of an alarm that ends are not counted again in the next.
        return replace(known, level="ok", failures=known.failures if known.level == "ok" else 0), ""
    is_failing = (
        known.level != "ok"
        or failed[-FEWEST_FAILURES:] == [True] * FEWEST_FAILURES
        or sum(lately) >= max(FEWEST_FAILURES, len(lately) / 2)
        or (known.failing_since is not None and bool(known.refusal))
    )
    return (replace(known, level=_level(known)), "failing") if is_failing else (known, "")


def time_away(last: LastTick | None, now: int, uptime: Uptime | None) -> int:
    """For how many seconds since the last tick the machine was asleep or off."""
    if last is None or last.uptime is None or uptime is None:
        return 0
    if uptime.has_rebooted(last, now):
        return now - last.at - uptime.total + uptime.asleep
    if uptime.boot_id != last.uptime.boot_id:  # the last tick ran on another machine
        return 0
    return max(0, min(uptime.asleep - last.uptime.asleep, now - last.at))


def of_interval(every: int) -> Schedule:
    return Schedule("", lambda after: after + every, grace=every // 10 + 5 * 60)


def excuse(known: Tracked, schedule: Schedule, lost_until: int) -> Tracked:
    """The latest outcomes were lost, so a run that was due by then may well have taken place."""
    early = 0 if schedule.text else schedule.grace
    if known.due_at is None or known.due_at - early > lost_until:
        return known
    return _due_after(known, schedule, lost_until)


def judge_job(
    earlier: Tracked,
    known: Tracked,
    schedule: Schedule,
    now: int,
    pause: Pause | None,
    away: int = 0,
) -> tuple[Tracked, Verdict]:
    """`earlier` is what the last tick knew, and `known` has the new outcomes too.

    `away` is the time since then in which the machine was asleep or off.
    """
    # 1. Find the next time that it is due. With `every`, only a run that ends puts that off.
    is_new = not earlier.is_job or earlier.schedule != schedule.text or now < earlier.last_at
    has_run = known.read_up_to != earlier.read_up_to or known.last_at != earlier.last_at
    if not schedule.text and (is_new or known.recent != earlier.recent):
        known = _due_after(known, schedule, known.recent[-1][0] if known.recent else known.last_at)
    elif schedule.text and (is_new or has_run):
        known = _due_after(known, schedule, now if is_new else known.last_at)

    # 2. A run cannot be expected while the machine sleeps or is off. An interval leaves that time
    # out, and a schedule gives its grace anew. Any other pause gives that only once, or ticks that
    # are always far apart would hide a job that is late.
    if away and not schedule.text:
        known = _put_off(known, away, now)
        pause = None if pause and pause.reason else pause
    due, began = known.due_at, min((run.began + run.away for run in known.runs), default=None)
    if pause and earlier.level == "ok" and (began or (due and due <= now)):
        is_first = pause.began <= (due or now) + schedule.grace
        if is_first or pause.reason:
            reason = pause.reason if due and pause.began <= due else known.pause_reason
            known = replace(known, resumed_at=now, pause_reason=reason)

    # 3. See whether it is late.
    def is_past(scheduled: int | None, allowed: int = schedule.grace) -> bool:
        is_in_new_grace = now <= known.resumed_at + schedule.grace
        return scheduled is not None and now > scheduled + allowed and not is_in_new_grace

    trouble: Verdict = "missed" if is_past(due) else ""
    if began and schedule.limit:
        trouble = "hung" if is_past(began, schedule.limit) else trouble
    elif began and (trouble or is_past(schedule.next_after(began))):
        trouble = "hung"

    # 4. It is critical if a run that was due an hour after the first bad one is late too.
    level = _level(known)
    if trouble:
        first = min(filter(None, [known.failing_since, began, due]))
        later: int | None = first + max(known.every, CRITICAL_AFTER)
        if schedule.text:
            later = schedule.next_after(first + CRITICAL_AFTER - 1)
        level = "critical" if is_past(later) else level
        known = replace(known, failures=0, first_failed_at=None)  # they are not a later incident's
    elif known.failing_since:
        trouble = "failing"
    next_at = schedule.next_after(now) if schedule.text and due and due <= now else due
    return replace(known, level=level if trouble else "ok", next_at=next_at), trouble


def end_of_lateness(earlier: Tracked, new: Sequence[Outcome]) -> int | None:
    """When an overdue job stopped being so: at the end of its oldest run, or else at its next."""
    if earlier.runs:
        new = [outcome for outcome in new if outcome.run == earlier.runs[0].id]
    return new[0].at if new else None


def _put_off(known: Tracked, away: int, now: int) -> Tracked:
    """What has happened since the last tick may have come after the machine was back."""

    def since(at: int) -> int:
        return max(0, min(away, now - at))

    runs = tuple(replace(run, away=run.away + since(run.began)) for run in known.runs)
    due_at = known.due_at and known.due_at + since(known.due_at - known.every)
    return replace(known, runs=runs, due_at=due_at)


def _due_after(known: Tracked, schedule: Schedule, after: int) -> Tracked:
    due_at = schedule.next_after(after)
    return replace(known, schedule=schedule.text, due_at=due_at, resumed_at=0, pause_reason="")


def _level(known: Tracked) -> Level:
    """Critical once the failures span an hour with no success. It stays so until it is ok."""
    has_lasted = known.failing_since and known.recent[-1][0] - known.failing_since >= CRITICAL_AFTER
    return "critical" if has_lasted or known.level == "critical" else "warning"
