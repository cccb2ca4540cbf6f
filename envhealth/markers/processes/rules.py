"""Restarts: how many there were, whether they were planned, why, and when they are frequent."""

from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Text, Time, Value
from envhealth.core.lives import CrashLoop, OomCounts, ProcessLog
from envhealth.core.state import UNKNOWN

FREQUENT = 3  # this many unplanned restarts within WINDOW are a crash loop
RESTARTED = "restarted"  # the value of a restart that no tick saw stopped
WINDOW = 3 * 3600
SHORTEST_CALM = 30 * 60
NOT_STARTED = ("stopped", "suspended", UNKNOWN)  # the values that are not a start time

# One of "version", "on purpose", "reboot", "memory" and "probably memory", or else the text that
# the process left when it ended. Empty if there is no evidence.
Cause = str


class Start(Struct, frozen=True):
    """One start of a process, as it recorded that when it registered."""

    id: Text
    at: Time
    value: Text  # the marker's value while this process is the one that is watched
    is_new_version: bool = False
    is_planned: bool = False
    is_beside_another: bool = False  # so it is a restart only once it takes that one's place
    exit_cause: Text = ""  # what the process before it left


class Evidence(Struct, frozen=True, kw_only=True):
    """What one tick knows about one process."""

    now: int
    last_tick_at: int
    value: Value  # its marker's value now
    started_at: int | None  # that value as a time, if it is one
    starts: tuple[Start, ...]
    version: Value | None
    oom: OomCounts | None  # read from the same files as at the last tick
    has_rebooted: bool
    was_memory_critical: bool
    is_muted: bool  # by a silence, DEV or IGNORE, now or for as long as it was stopped
    was_stopped: bool  # at the last tick, which then looked for the cause
    was_stopped_on_purpose: bool
    exit_cause: str  # what the last process left, if it is stopped now


class Restart(Struct, frozen=True):
    at: int
    is_planned: bool
    cause: Cause
    in_crash_loop: bool = False  # it is one more in a loop that had been found already


def review(log: ProcessLog, evidence: Evidence) -> tuple[ProcessLog, list[Restart]]:
    """Return the process's new log, and its restarts since the last tick."""
    # 1. Find out why it stopped, if it did. The evidence is gone by the next tick.
    starts = _new_starts(log, evidence)
    cause = log.stop_cause if evidence.was_stopped else _cause(log, evidence)

    # 2. Judge each restart. A new version that no process recorded accounts for one of them.
    is_deploy = log.version not in (None, evidence.version)
    if starts and is_deploy and not any(start.is_new_version for start in starts):
        starts[0] = replace(starts[0], is_new_version=True)
    restarts = []
    for start in starts:
        restart = _judge(start, cause, evidence, in_crash_loop=log.crash_loop is not None)
        log = _count(log, restart)
        restarts.append(restart)

    # 3. End a crash loop once the process has stayed up for long enough.
    is_running = evidence.value not in NOT_STARTED
    log = replace(log, last_start_at=min(log.last_start_at, evidence.now))
    if log.crash_loop and is_running and evidence.now - log.last_start_at >= _calm(log.crash_loop):
        log = replace(log, crash_loop=None, unplanned=())
    log = replace(
        log,
        running_as=evidence.value if is_running else log.running_as,
        version=evidence.version if starts or log.version is None else log.version,
        last_start_id=evidence.starts[-1].id if evidence.starts else "",
        stop_cause=_best(cause, evidence.exit_cause) if evidence.value == "stopped" else "",
    )
    return log, restarts


def kills_in_cgroup(log: ProcessLog, evidence: Evidence) -> int:
    """How many processes in its cgroup were killed for lack of memory since the last tick."""
    if log.oom is None or evidence.oom is None or evidence.has_rebooted:
        return 0
    return max(0, evidence.oom.in_cgroup - log.oom.in_cgroup)


def _new_starts(log: ProcessLog, evidence: Evidence) -> list[Start]:
    ids = [start.id for start in evidence.starts]
    if log.last_start_id in ids:
        uncounted = list(evidence.starts[ids.index(log.last_start_id) + 1 :])
    elif log.last_start_id or log.version is None:  # HOME or the state was lost or restored
        uncounted = [start for start in evidence.starts if start.at >= evidence.last_tick_at]
    else:
        uncounted = list(evidence.starts)
    starts = [start for start in uncounted if not start.is_beside_another]

    # Only the value shows the start of a process that is known by its pid file, or that of one
    # which started beside another and has now taken its place.
    value = evidence.value
    has_moved = value not in NOT_STARTED and log.running_as not in (None, value)
    recorded = next((start for start in evidence.starts if start.value == value), None)
    if has_moved and not starts and (recorded is None or recorded.is_beside_another):
        starts.append(recorded or Start("", evidence.started_at or evidence.now, str(value)))
    return starts


def _cause(log: ProcessLog, evidence: Evidence) -> Cause:
    if evidence.was_stopped_on_purpose:
        return "on purpose"
    if evidence.has_rebooted:
        return "reboot"
    if kills_in_cgroup(log, evidence):
        return "memory"
    on_machine = log.oom and evidence.oom and evidence.oom.on_machine > log.oom.on_machine
    return "probably memory" if on_machine or evidence.was_memory_critical else ""


def _best(found: Cause, exit_cause: str) -> Cause:
    """What a process left is the better evidence, unless that is only the kernel's own signal."""
    is_explained = found.endswith("memory") and "SIGKILL" in exit_cause
    return exit_cause if exit_cause and not is_explained else found


def _judge(start: Start, cause: Cause, evidence: Evidence, *, in_crash_loop: bool) -> Restart:
    at = start.at if evidence.last_tick_at <= start.at <= evidence.now else evidence.now
    # A new version that follows a crash may be its fix, and is no reason for it.
    if start.is_new_version and not start.exit_cause:
        return Restart(at, True, "version")
    if start.is_planned or evidence.is_muted:
        return Restart(at, True, "" if cause == "probably memory" else cause)
    return Restart(at, False, _best(cause, start.exit_cause), in_crash_loop)


def _count(log: ProcessLog, restart: Restart) -> ProcessLog:
    at, gap = restart.at, max(0, restart.at - log.last_start_at)
    log = replace(log, last_start_at=at)
    if restart.is_planned:
        return log
    if loop := log.crash_loop:
        # A longer gap was spent stopped, or the loop would have ended in it.
        longest = max(loop.longest_gap, min(gap, WINDOW) if gap < _calm(loop) else 0)
        loop = CrashLoop(loop.since, loop.count + 1, longest, restart.cause or loop.cause)
        return replace(log, crash_loop=loop)
    times = (*(earlier for earlier in log.unplanned if 0 <= at - earlier <= WINDOW), at)
    if len(times) < FREQUENT:
        return replace(log, unplanned=times)
    longest = max(later - earlier for earlier, later in pairwise(times))
    loop = CrashLoop(times[0], len(times), longest, restart.cause)
    return replace(log, unplanned=(), crash_loop=loop)


def _calm(loop: CrashLoop) -> int:
    """For how long the process must stay up to end the loop."""
    return max(2 * loop.longest_gap, SHORTEST_CALM)
