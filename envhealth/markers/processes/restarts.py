"""Gathering the evidence about each process's restarts, and turning the verdict into readings."""

from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import incidents
from envhealth.core.fields import Value
from envhealth.core.inputs import Pause, TickInput
from envhealth.core.lives import ProcessLog
from envhealth.core.observation import NOT_MEASURED, Flapping, Observation, as_cause
from envhealth.core.state import IncidentState, MarkerState, State, make_id
from envhealth.markers import machine, mcp
from envhealth.markers.machine import VERSION
from envhealth.markers.memory import cgroups
from envhealth.markers.memory.markers import LIMIT as MEMORY_LIMIT
from envhealth.markers.processes import registration, rules, sentences, system
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import HABITAT, RESTARTS, process_name
from envhealth.markers.processes.registration import ProcessRecord
from envhealth.markers.processes.rules import NOT_STARTED, Evidence, Restart, Start
from envhealth.words import amounts
from envhealth.words.grammar import clauses


def observe(
    state: State, inputs: TickInput, habitat: Habitat, *, is_first: bool
) -> tuple[State, dict[str, Observation]]:
    """Return the state with its logs and incidents up to date, and readings by marker key.

    At a first baseline, what came before is not counted.
    """
    starts = registration.read_starts()
    logs, readings, kills = {}, {}, {}
    for key, reading in inputs.observations.items():
        if (name := process_name(key)) is None or not inputs.markers[key].is_process:
            continue
        # 1. Review the process.
        evidence = _evidence(state, inputs, key, habitat, starts.get(name, []))
        if is_first or key not in state.markers:
            old = ProcessLog(last_start_id=evidence.starts[-1].id if evidence.starts else "")
        else:
            old = _earlier_log(state, key, habitat)
        log, found = rules.review(old, evidence)
        is_unknown = habitat.process_state(name) == "never seen"
        is_machine = is_unknown and evidence.value == habitat.machine_started_at()
        logs[key] = _with_cgroup(replace(log, is_machine=is_machine), habitat, name)

        # 2. Record its restarts. A kill that is a stop's cause, or in a crash loop, is not news.
        pause, before = inputs.pause, state.markers.get(key)
        if pause and _was_down(old, found, evidence, pause, before):
            state = _add_outage(state, key, pause.began)
            found = [replace(found[0], at=found[-1].at)]
        is_stop = "stopped" in (evidence.value, state.markers.get(key)) and not evidence.was_stopped
        known = {incident.id for incident in state.incidents}
        ended_at = found[0].at if found and key in state.open_incidents else None
        state = _with_incidents(state, key, found, evidence.value)
        passed = tuple(i.id for i in state.incidents if i.id not in known)
        if log.crash_loop and not old.crash_loop:
            state = _note_crash_loop(state, key, log.crash_loop.since)
        reading = _process_reading(reading, log, found, state, key, evidence.version)
        readings[key] = replace(reading, ended_at=ended_at, passed=passed)
        told = len([restart for restart in found if restart.in_crash_loop])
        if is_stop:
            told += 1
        if old.oom and (killed := rules.kills_in_cgroup(old, evidence) - told) > 0:
            kills[old.oom.cgroup_file] = killed  # processes may share a cgroup

    total = 0 if is_first else state.observed.oom_kills + sum(kills.values())
    observed = replace(state.observed, processes=logs, oom_kills=total)
    return replace(state, observed=observed), readings


def summary(state: State) -> dict[str, Observation]:
    """The reading of `restarts`."""
    loops = [
        sentences.of_crash_loop(process_name(key) or "", loop)
        for key, log in state.observed.processes.items()
        if (loop := log.crash_loop)
    ]
    detail = as_cause(clauses(*loops))
    return {RESTARTS.key: Observation("frequent" if loops else "normal", detail)}


def _earlier_log(state: State, key: str, habitat: Habitat) -> ProcessLog:
    log = state.observed.processes.get(key) or ProcessLog()
    # A habitat's first start is not a restart, though the machine's boot stood in for it.
    was_machine = log.is_machine or log.running_as == habitat.machine_started_at()
    is_first = was_machine and habitat.process_state() != "never seen"
    return replace(log, running_as=None) if is_first else log


def _evidence(
    state: State, inputs: TickInput, key: str, habitat: Habitat, starts: list[Start]
) -> Evidence:
    now, last = inputs.now, state.last_tick
    value = inputs.markers[key].value(inputs.observations[key].value)
    log, stop = state.observed.processes.get(key), state.open_incidents.get(key)
    memory_limit = state.marker_state(MEMORY_LIMIT.key).condition
    version = inputs.observations.get(VERSION.key, NOT_MEASURED).value
    record = habitat.last_record(process_name(key) or "")
    return Evidence(
        now=now,
        last_tick_at=min(last.at, now) if last else now,
        value=value,
        started_at=amounts.start_time(value),
        starts=tuple(starts),
        version=str(version),
        oom=cgroups.oom_counts(log.oom.cgroup_file) if log and log.oom else None,
        has_rebooted=bool(last and inputs.uptime and inputs.uptime.has_rebooted(last, now)),
        was_memory_critical=memory_limit is not None and memory_limit.level == "critical",
        is_muted=bool(inputs.muting(key)) or (stop is not None and stop.quiet),
        was_stopped=state.markers.get(key) == "stopped",
        was_stopped_on_purpose=record is not None and record.stopped_on_purpose,
        exit_cause=record.exit_cause if record else "",
    )


def _with_cgroup(log: ProcessLog, habitat: Habitat, name: str) -> ProcessLog:
    """Note the counts of kills for the next tick. A stopped process has no cgroup."""
    process = habitat.process_state(name)
    if not isinstance(process, ProcessRecord):
        return replace(log, oom=cgroups.oom_counts(""), is_cgroup_hidden=False)
    file = cgroups.oom_file(process.identity.pid)
    is_hidden = not file and cgroups.is_hidden(process.identity.pid)
    return replace(
        log, oom=cgroups.oom_counts(file), is_cgroup_hidden=is_hidden, ticks_itself=process.ticks
    )


def _was_down(
    log: ProcessLog, found: list[Restart], evidence: Evidence, pause: Pause, before: Value | None
) -> bool:
    """Whether the ticks paused because the process was down, so that no tick could see that."""
    is_linked = pause.reason == "rebooted" or (log.ticks_itself and pause.reason != "slept")
    is_running = before not in (None, *NOT_STARTED) and evidence.value not in NOT_STARTED
    ends_pause = bool(found) and evidence.now - found[-1].at <= incidents.LONGEST_PAUSE
    return is_linked and is_running and ends_pause and not found[0].is_planned


def _with_incidents(state: State, key: str, found: list[Restart], value: Value) -> State:
    """The first restart ends a stop that a tick saw. Any other unplanned one is an incident."""
    if found and key in state.open_incidents:
        if value not in NOT_STARTED:
            # A new version explains the start, but it may be the fix for a crash.
            is_doubtful = found[0].cause == "version" and not state.open_incidents[key].quiet
            cause = "" if is_doubtful else sentences.of_restart(found[0].cause)
            stop = state.open_incidents[key]
            noted = replace(stop, cause=stop.cause or cause)
            state = replace(
                state, incidents=tuple(noted if i is stop else i for i in state.incidents)
            )
        found = found[1:]
    for number, restart in enumerate(found):
        if not (restart.is_planned or restart.in_crash_loop):
            at, id_ = restart.at, make_id(key, restart.at, value, number)
            incident = IncidentState(
                id_,
                key,
                "warning",
                rules.RESTARTED,
                at,
                at,
                sentences.of_restart(restart.cause),
            )
            state = incidents.add_closed(state, replace(incident, quiet=True))
    return state


def _process_reading(
    reading: Observation,
    log: ProcessLog,
    found: list[Restart],
    state: State,
    key: str,
    version: object,
) -> Observation:
    cause = found[-1].cause if found else ""
    if reading.value == "stopped":
        cause = log.stop_cause
    elif cause == "version" and version != state.markers.get(VERSION.key):
        cause = ""  # the same notice has the new version
    # A stop and the end of one are always reported.
    is_plain_restart = (
        state.markers.get(key) not in NOT_STARTED and reading.value not in NOT_STARTED
    )
    is_looping = log.crash_loop is not None and all(r.in_crash_loop for r in found)
    flapping: Flapping = "counts"
    is_down = reading.value in ("stopped", "suspended")
    if found and all(restart.is_planned for restart in found):
        flapping = "clears"
    elif state.markers.get(key) not in ("stopped", "suspended") and (found or not is_down):
        flapping = "exempt"  # the marker `restarts` reports one that keeps restarting
    return replace(
        reading,
        cause=reading.cause or sentences.of_restart(cause),
        count=len(found),
        is_approximate=True,
        is_silent=is_plain_restart and is_looping,
        flapping=flapping,
    )


def _add_outage(state: State, key: str, since: int) -> State:
    """Make the state as it would be if a tick at `since` had seen the process stopped."""
    outage = IncidentState(
        make_id(key, since), key, "critical", "stopped", since, is_approximate=True
    )
    markers = state.markers | {key: "stopped"}
    return replace(state, markers=markers, incidents=(*state.incidents, outage))


def _note_crash_loop(state: State, key: str, since: int) -> State:
    """Mark the restarts with which a crash loop began, since its own incident counts them."""
    marked = (
        replace(i, is_counted_elsewhere=True)
        if (i.key, i.value) == (key, rules.RESTARTED) and i.started_at >= since
        else i
        for i in state.incidents
    )
    return replace(state, incidents=tuple(marked))


def unseen_starts(state: State) -> dict[str, Value]:
    """The new value of each process that has started since the last tick, by marker key."""
    if not state.markers:
        return {}
    starts, habitat = registration.read_starts(), Habitat()
    started: dict[str, Value] = {}
    for key, log in state.observed.processes.items():
        name, was = process_name(key) or "", state.markers.get(key)
        has_start = name in starts and starts[name][-1].id != log.last_start_id
        may_differ = has_start or was in ("stopped", "suspended")
        if may_differ and isinstance(habitat.process_state(name), ProcessRecord):
            started[key] = habitat.started_at(name)
    return {k: v for k, v in started.items() if v not in (state.markers.get(k), *NOT_STARTED)}


def with_starts(state: State, started: dict[str, Value], inputs: TickInput) -> State:
    """For a reader: the state as it will be when a tick has seen these starts.

    Otherwise an agent that has just restarted would not know, or be told that it is not running.
    """
    habitat, uptime = Habitat(), system.uptime()
    values = started | {VERSION.key: machine.version()}
    inputs = replace(
        inputs,
        observations={key: Observation(value) for key, value in values.items()},
        pause=incidents.find_pause(state.last_tick, inputs.now, uptime),
        uptime=uptime,
        ignored=[*inputs.ignored, *(started if conf.dev or habitat.is_dev() else ())],
    )
    state, found = observe(state, inputs, habitat, is_first=False)
    for key in started:
        state = incidents.close(state, key, found.get(key, NOT_MEASURED).ended_at or inputs.now)
    # The version and the connections come with the habitat's own process.
    own = {mcp.CONNECTED.key: mcp.CONNECTED.value(mcp.connections(habitat).value)}
    markers = state.markers | (values | own if HABITAT.key in started else started)
    marker_states = state.marker_states | dict.fromkeys(started, MarkerState())
    return replace(state, markers=markers, marker_states=marker_states)
