"""The status of a tracked call or job, from its latest outcomes."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from envhealth.core.fields import Count, Text, Time
from envhealth.core.state import Job

LATEST = 10  # how many calls are considered
RECENT = 30 * 60
FEWEST_FAILURES = 3
SUCCESSES_TO_RECOVER = 5
GRACE = 5 * 60
FORGOTTEN_AFTER = 8 * 86400

CallStatus = Literal["ok", "failing", "overdue"]


class Outcome(Struct, frozen=True, omit_defaults=True):
    at: Time
    error: Text = ""  # empty for a success
    every: Count = 0  # seconds
    is_start: bool = False  # a job's first run has begun, and has no outcome yet


def recent(outcomes: Sequence[Outcome], now: int) -> list[Outcome]:
    return [o for o in outcomes[-LATEST:] if abs(now - o.at) <= RECENT and not o.is_start]


def call_status(outcomes: Sequence[Outcome], now: int, *, was_failing: bool) -> CallStatus:
    calls = recent(outcomes, now)
    failures = sum(bool(call.error) for call in calls)
    if not failures or not any(call.error for call in calls[-SUCCESSES_TO_RECOVER:]):
        return "ok"
    is_failing = failures >= FEWEST_FAILURES and 2 * failures >= len(calls)
    return "failing" if is_failing or was_failing else "ok"


def update_job(job: Job | None, outcomes: Sequence[Outcome], now: int) -> Job | None:
    """None if the name is not tracked with `every`. `job` is what earlier ticks knew."""
    if not outcomes:
        return job
    if not (every := outcomes[-1].every):
        return None
    runs = [outcome for outcome in outcomes if not outcome.is_start]
    successes = [run.at for run in runs if not run.error]
    alive_at = successes[-1] if successes else job.alive_at if job else outcomes[0].at
    error = runs[-1].error if runs else job.error if job else ""
    return Job(every, min(alive_at, now), error)


def job_status(job: Job, now: int) -> CallStatus:
    if job.error:
        return "failing"
    return "overdue" if now - job.alive_at > job.every * 1.1 + GRACE else "ok"
