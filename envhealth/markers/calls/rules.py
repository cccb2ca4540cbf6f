"""The status of a tracked call or job. It changes only on evidence: silence is not success."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Count, Level, Text, Time
from envhealth.core.inputs import Pause
from envhealth.core.tracked import Tracked

LATEST = 10  # how many calls are considered
RECENT = 30 * 60
FEWEST_FAILURES = 3
SUCCESSES_TO_RECOVER = 5
REFUSED_KEY = (401, 402)
CRITICAL_AFTER = 3600
FORGOTTEN_AFTER = 8 * 86400

# Why a name is not ok. `missed` and `hung` both read `overdue`.
Verdict = Literal["", "failing", "missed", "hung"]


class Outcome(Struct, frozen=True, omit_defaults=True):
    """One line of a name's file in HOME."""

    at: Time
    error: Text = ""  # empty for a success
    every: Count = 0  # seconds
    id: Text = ""
    http_status: Count = 0
    is_start: bool = False  # a job's run has begun
    process: Text = ""  # the one in which it has begun
    is_removed: bool = False  # its line has been removed from the crontab
    is_neither: bool = False  # it has ended with neither a success nor a failure


class Schedule(Struct, frozen=True):
    """When a job should run. `next_after` gives the first such time after another, if any."""

    text: str  # empty for a job that is tracked with `every`
    next_after: Callable[[int], int | None]
    grace: int
    limit: int | None = None


UNSCHEDULED = Schedule("", lambda after: None, grace=0)  # it can fail, but is never late


def add(known: Tracked, outcomes: Iterable[Outcome], now: int) -> Tracked:
    """Add the outcomes that no tick has read yet, oldest first."""
    for outcome in outcomes:
        at = min(outcome.at, now)
        known = replace(known, read_up_to=outcome.id, last_at=at, is_removed=outcome.is_removed)
        known = replace(known, every=outcome.every or known.every)
        if outcome.is_start:
            began = known.running_since or at
            known = replace(known, running_since=began, process=outcome.process, has_runs=True)
            continue
        known = replace(known, running_since=None, process="")
        if outcome.is_neither or outcome.is_removed:
            continue
        known = replace(known, recent=(*known.recent, (at, bool(outcome.error)))[-LATEST:])
        if outcome.error:
            known = replace(known, error=outcome.error, http_status=outcome.http_status)
        known = replace(known, failing_since=(known.failing_since or at) if outcome.error else None)
    return known


def judge_call(known: Tracked, now: int) -> tuple[Tracked, Verdict]:
    failed = [has_failed for _, has_failed in known.recent]
    lately = [has_failed for at, has_failed in known.recent if now - at <= RECENT]
    if known.failing_since is None and not (any(failed[-SUCCESSES_TO_RECOVER:]) and any(lately)):
        return replace(known, level="ok"), ""
    is_failing = (
        known.level != "ok"
        or failed[-FEWEST_FAILURES:] == [True] * FEWEST_FAILURES
        or sum(lately) >= max(FEWEST_FAILURES, len(lately) / 2)
        or (known.failing_since is not None and known.http_status in REFUSED_KEY)
    )
    return (replace(known, level=_level(known)), "failing") if is_failing else (known, "")


def of_interval(every: int) -> Schedule:
    return Schedule("", lambda after: after + every, grace=every // 10 + 5 * 60)


def excuse(known: Tracked, schedule: Schedule, lost_until: int) -> Tracked:
    """The latest outcomes were lost, so a run that was due by then may well have taken place."""
    early = 0 if schedule.text else schedule.grace
    if known.due_at is None or known.due_at - early > lost_until:
        return known
    return _due_after(known, schedule, lost_until)


def judge_job(
    earlier: Tracked, known: Tracked, schedule: Schedule, now: int, pause: Pause | None
) -> tuple[Tracked, Verdict]:
    """`earlier` is what the last tick knew, and `known` has the new outcomes too."""
    # 1. Find the next time that it is due. With `every`, only a run that ends puts that off.
    is_new = not earlier.is_job or earlier.schedule != schedule.text or now < earlier.last_at
    has_run = known.read_up_to != earlier.read_up_to or known.last_at != earlier.last_at
    if not schedule.text and (is_new or known.recent != earlier.recent):
        known = _due_after(known, schedule, known.recent[-1][0] if known.recent else known.last_at)
    elif schedule.text and (is_new or has_run):
        known = _due_after(known, schedule, now if is_new else known.last_at)

    # 2. A run cannot be expected while the machine sleeps or is off, so give it its grace anew.
    # Any other pause does that only once, or ticks that are always far apart would hide it.
    due, began = known.due_at, known.running_since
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
    trouble = trouble or ("failing" if known.failing_since else "")  # the later fact wins
    next_at = schedule.next_after(now) if schedule.text and due and due <= now else due
    return replace(known, level=level if trouble else "ok", next_at=next_at), trouble


def _due_after(known: Tracked, schedule: Schedule, after: int) -> Tracked:
    due_at = schedule.next_after(after)
    return replace(known, schedule=schedule.text, due_at=due_at, resumed_at=0, pause_reason="")


def _level(known: Tracked) -> Level:
    """Critical once the failures span an hour with no success. It stays so until it is ok."""
    has_lasted = known.failing_since and known.recent[-1][0] - known.failing_since >= CRITICAL_AFTER
    return "critical" if has_lasted or known.level == "critical" else "warning"
