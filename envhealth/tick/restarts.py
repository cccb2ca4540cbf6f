"""Gathering the evidence about each process's restarts, and turning the verdict into readings."""

from contextlib import suppress
from datetime import datetime

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import flapping, incidents, restarts
from envhealth.core.fields import Value
from envhealth.core.inputs import TickInput
from envhealth.core.marker import MAX_CAUSE, NOT_MEASURED, Reading
from envhealth.core.restarts import NOT_STARTED, Evidence, Restart, Start
from envhealth.core.state import IncidentState, Level, ProcessLog, State, make_id
from envhealth.core.text import shorten
from envhealth.infra import clock
from envhealth.markers import backup, builtin, memory, registration
from envhealth.markers.builtin import MEMORY_LIMIT, OOM_KILLS, RESTARTS, VERSION
from envhealth.markers.habitat import Habitat
from envhealth.markers.registration import ProcessRecord


def observe(
    state: State, inputs: TickInput, habitat: Habitat, *, is_first: bool
) -> tuple[State, dict[str, Reading]]:
    """Return the state with its logs and incidents up to date, and readings by marker key.

    At a first baseline or a reset, what came before is not counted.
    """
    starts = registration.read_starts()
    logs, readings, kills = {}, {}, {}
    for key, reading in inputs.readings.items():
        if (name := builtin.process_name(key)) is None or not inputs.markers[key].is_builtin:
            continue
        # 1. Review the process.
        evidence = _evidence(state, inputs, key, habitat, starts.get(name, []))
        if is_first or key not in state.markers:
            old = ProcessLog(last_start_id=evidence.starts[-1].id if evidence.starts else "")
        else:
            old = _earlier_log(state, key, habitat)
        log, found = restarts.review(old, evidence)
        logs[key] = _with_cgroup(log, habitat, name)

        # 2. Record its restarts. Within a crash loop, they and their kills are not reported.
        state = _with_incidents(state, key, found, evidence.value)
        readings[key] = _process_reading(reading, log, found, state.markers.get(key))
        in_loop = sum(restart.in_crash_loop for restart in found)
        if old.oom and (killed := restarts.kills_in_cgroup(old, evidence) - in_loop) > 0:
            kills[old.oom.cgroup_file] = killed  # processes may share a cgroup

    total = 0 if is_first else state.observed.oom_kills + sum(kills.values())
    observed = replace(state.observed, processes=logs, oom_kills=total, from_home=backup.take())
    return replace(state, observed=observed), readings


def summary(state: State, now: int) -> dict[str, Reading]:
    """The readings of `restarts` and, once there has been a kill, of `oom_kills`."""
    loops = [
        _("%(count)d restarts of %(name)s since %(time)s")
        % {
            "name": builtin.process_name(key) or _("the habitat"),
            "count": loop.count,
            "time": clock.stamp(loop.since),
        }
        for key, log in state.observed.processes.items()
        if (loop := log.crash_loop)
    ]
    detail = shorten(_("; ").join(loops), MAX_CAUSE)
    readings = {RESTARTS.key: Reading("frequent" if loops else "normal", detail)}
    if state.observed.oom_kills:
        # While the count is unstable its changes are not reported, so it becomes a condition.
        flap = state.flaps.get(OOM_KILLS.key)
        goes_on = flap is not None and flap.unstable and not flapping.has_settled(flap, now)
        level: Level = "warning" if goes_on else "ok"
        readings[OOM_KILLS.key] = Reading(state.observed.oom_kills, level=level)
    return readings


def _earlier_log(state: State, key: str, habitat: Habitat) -> ProcessLog:
    log = state.observed.processes.get(key) or ProcessLog()
    # A habitat's first start is not a restart, though the machine's boot stood in for it.
    return replace(log, running_as=None) if log.running_as == habitat.machine_started_at() else log


def _evidence(
    state: State, inputs: TickInput, key: str, habitat: Habitat, starts: list[Start]
) -> Evidence:
    now, last = inputs.now, state.last_tick
    value = inputs.markers[key].value(inputs.readings[key].value)
    log, stop = state.observed.processes.get(key), state.open_incidents.get(key)
    memory_limit = state.marker_state(MEMORY_LIMIT.key).condition
    version = inputs.readings.get(VERSION.key, NOT_MEASURED).value
    return Evidence(
        now=now,
        last_tick_at=min(last.at, now) if last else now,
        value=value,
        started_at=_as_time(value),
        starts=tuple(starts),
        version=str(version),
        oom=memory.oom_counts(log.oom.cgroup_file) if log and log.oom else None,
        has_rebooted=bool(
            last
            and last.uptime
            and inputs.uptime
            and inputs.uptime.has_rebooted(last.uptime, now - last.at)
        ),
        was_memory_critical=memory_limit is not None and memory_limit.level == "critical",
        is_muted=bool(inputs.muting(key)) or (stop is not None and stop.quiet),
        was_stopped=state.markers.get(key) == "stopped",
        was_stopped_on_purpose=habitat.was_stopped_on_purpose(builtin.process_name(key) or ""),
    )


def _with_cgroup(log: ProcessLog, habitat: Habitat, name: str) -> ProcessLog:
    """Note the counts of kills for the next tick. A stopped process has no cgroup."""
    process = habitat.process_state(name)
    if not isinstance(process, ProcessRecord):
        return replace(log, oom=memory.oom_counts(""), is_cgroup_hidden=False)
    file = memory.oom_file(process.identity.pid)
    is_hidden = not file and memory.is_hidden(process.identity.pid)
    return replace(log, oom=memory.oom_counts(file), is_cgroup_hidden=is_hidden)


def _with_incidents(state: State, key: str, found: list[Restart], value: Value) -> State:
    """The first restart ends a stop that a tick saw. Any other unplanned one is an incident."""
    if found and key in state.open_incidents:
        if value not in NOT_STARTED:
            # A new version explains the start, but it may be the fix for a crash.
            is_deploy = found[0].cause == "version"
            cause = _("and came back with a new version") if is_deploy else _wording(found[0].cause)
            state = incidents.note_restart(state, key, found[0].at, cause)
        found = found[1:]
    for number, restart in enumerate(found):
        if not (restart.is_planned or restart.in_crash_loop):
            at, id_ = restart.at, make_id(key, restart.at, value, number)
            incident = IncidentState(
                id_, key, "warning", "restarted", at, at, _wording(restart.cause)
            )
            state = incidents.add_closed(state, incident)
    return state


def _process_reading(
    reading: Reading, log: ProcessLog, found: list[Restart], before: Value | None
) -> Reading:
    causes = [restart.cause for restart in found if restart.cause]
    cause = log.stop_cause if reading.value == "stopped" else causes[-1] if causes else ""
    # A stop and the end of one are always reported.
    is_plain_restart = before not in NOT_STARTED and reading.value not in NOT_STARTED
    is_looping = log.crash_loop is not None and all(r.in_crash_loop for r in found)
    return replace(
        reading,
        detail=reading.detail or _wording(cause),
        restarts=len(found),
        is_silent=is_plain_restart and is_looping,
    )


def _wording(cause: str) -> str:
    return {
        "version": _("for a new version"),
        "reboot": _("as the machine rebooted"),
        "memory": _("killed for lack of memory"),
        "probably memory": _("probably out of memory"),
    }.get(cause, "")


def _as_time(value: Value) -> int | None:
    with suppress(ValueError, OverflowError):
        return int(datetime.fromisoformat(str(value)).timestamp())
    return None
