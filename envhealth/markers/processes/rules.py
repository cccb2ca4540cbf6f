"""How a life ended, when its outage began, what a restart is, and when restarts are frequent.

What is said of a restart comes from two lives. It does not depend on which process has ticked.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.lives import CrashLoop, End, Life, ProcessLog

STOPS_WITHIN = 3600  # a process that runs for this long after it was told to stop has not obeyed
# In seconds since the last tick. They come every five minutes, and cron needs time after a boot.
TICK_IS_MISSED_AFTER, BOOT_MISSES_A_TICK_AFTER = 6 * 60, 4 * 60
SIGKILL = 9

FREQUENT, WINDOW = 3, 3 * 3600  # this many failures within this time are a crash loop
FREQUENT_STOPS, STOPS_WINDOW = 10, 3600  # and so are this many stops, on one version
SHORTEST_CALM = 30 * 60

Ending = Literal["crashed", "memory", "told", "probably memory", "exited", "no sign", "lost"]
Verdict = Literal[
    "found gone",  # it ends an outage that a tick has seen
    "muted",  # by a silence, DEV or IGNORE
    "clean",
    "away",  # told to stop, and away for long
    "deploy",
    "incident",
]


class Outage(NamedTuple):
    began_at: int
    is_approximate: bool


class Restart(Struct, frozen=True, kw_only=True):
    life: Life  # the one that has ended
    end: End
    at: int  # when the next one began
    outage: Outage | None  # None if its length is not known
    verdict: Verdict
    is_muted: bool
    is_new_version: bool
    is_failure: bool  # nothing shows that anyone wanted it


def ending(end: End) -> Ending:
    """The first that fits wins."""
    if end.crash:
        return "crashed"
    if end.memory == "certainly":
        return "memory"
    if _has_obeyed(end):
        return "told"
    if end.is_lost:
        return "lost"
    if end.memory == "probably":
        return "probably memory"
    return "no sign" if end.status is None else "exited"


def _has_obeyed(end: End) -> bool:
    last_alive = max(end.seen_at, end.ended_at or 0)
    return end.told_at is not None and last_alive - end.told_at < STOPS_WITHIN


def with_memory(ends: list[End], kills_in_cgroup: int, is_suspected: bool) -> list[End]:
    """Say which of the lives that have ended since the last tick were killed for lack of memory."""
    possible = [not (end.crash or end.booted_at) and end.status in (None, -SIGKILL) for end in ends]
    if kills_in_cgroup >= possible.count(True):
        found: Literal["certainly", "probably"] = "certainly"
    elif kills_in_cgroup or is_suspected:  # with fewer kills than ends, it may be any of them
        found = "probably"
    else:
        return ends
    pairs = zip(ends, possible, strict=True)
    return [replace(end, memory=found) if is_possible else end for end, is_possible in pairs]


def outage(life: Life, end: End, until: int) -> Outage | None:
    """When the process went. `until` is the start of the next life, or else now."""
    recorded = end.ended_at or (end.told_at if _has_obeyed(end) else None)
    if recorded is not None:
        return Outage(min(max(recorded, end.seen_at), until), is_approximate=False)
    # If the ticks stopped with it, one that was run by hand since must not shorten the outage.
    has_missed_a_tick = until - end.seen_at > TICK_IS_MISSED_AFTER
    if stops_the_ticks(life, end) and (has_missed_a_tick or end.found_gone_at):
        return Outage(min(end.seen_at, until), is_approximate=True)
    if end.found_gone_at:
        return Outage(min(end.found_gone_at, until), is_approximate=True)
    return None


def stops_the_ticks(life: Life, end: End) -> bool:
    """Whether a gap in the ticks is down to the end of this life. Sleep may also explain one."""
    if end.booted_at and end.booted_at - end.seen_at > BOOT_MISSES_A_TICK_AFTER:
        return True
    return life.ticks and not end.has_slept


def judge(
    life: Life,
    end: End,
    successor: Life,
    at: int,
    *,
    last_tick_at: int,
    is_new_version: bool,
    is_muted: bool,
) -> Restart:
    """`at` is when the successor began."""
    how, gap = ending(end), outage(life, end, at)
    if successor.is_beside_another and not end.found_gone_at:  # so something ran all the time
        at, gap = min(end.ended_at or end.told_at or at, at), None
    is_muted = is_muted or successor.was_silenced or life.is_dev
    # A new version that follows a crash may be its fix, and is no reason for it.
    has_crashed = how in ("crashed", "memory", "exited")
    is_deploy = is_new_version and not has_crashed and at - last_tick_at <= LONGEST_PAUSE

    verdict: Verdict
    if end.found_gone_at:
        verdict = "found gone"
    elif is_muted:
        verdict = "muted"
    elif how == "told":
        verdict = "away" if gap and at - gap.began_at > LONGEST_PAUSE else "clean"
    elif is_deploy:
        verdict = "deploy"
    else:
        verdict = "incident"
    return Restart(
        life=life,
        end=end,
        at=at,
        outage=gap,
        verdict=verdict,
        is_muted=is_muted,
        is_new_version=is_new_version,
        is_failure=not (is_muted or how == "told" or is_deploy),
    )


def count(log: ProcessLog, restart: Restart, cause: str) -> ProcessLog:
    """Add the restart to those that may make, or have made, a crash loop."""
    at, gap = restart.at, max(0, restart.at - log.last_start_at)
    log = replace(log, last_start_at=at, stops=() if restart.is_new_version else log.stops)
    if restart.is_failure:
        times, limit = _within(log.failures, at, WINDOW), FREQUENT
        log = replace(log, failures=times[-limit:])
    elif not (restart.is_muted or restart.is_new_version):  # it was told to stop
        times, limit = _within(log.stops, at, STOPS_WINDOW), FREQUENT_STOPS
        log = replace(log, stops=times[-limit:])
    else:
        return log

    loop = log.crash_loop
    if loop and (restart.is_failure or len(times) >= limit):
        # A longer gap was spent stopped, or the loop would have ended in it.
        longest = max(loop.longest_gap, min(gap, WINDOW) if gap < _calm(loop) else 0)
        loop = CrashLoop(loop.since, loop.count + 1, longest, cause or loop.cause)
    elif len(times) >= limit:
        longest = max(later - earlier for earlier, later in pairwise(times))
        loop = CrashLoop(times[0], len(times), longest, cause)
    return replace(log, crash_loop=loop)


def calm_down(log: ProcessLog, now: int) -> ProcessLog:
    """End a crash loop once the process, which runs now, has stayed up for long enough."""
    log = replace(log, last_start_at=min(log.last_start_at, now))
    if log.crash_loop and now - log.last_start_at >= _calm(log.crash_loop):
        return replace(log, crash_loop=None, failures=(), stops=())
    return log


def _within(earlier: tuple[int, ...], at: int, seconds: int) -> tuple[int, ...]:
    return (*(time for time in earlier if 0 <= at - time <= seconds), at)


def _calm(loop: CrashLoop) -> int:
    return max(2 * loop.longest_gap, SHORTEST_CALM)
