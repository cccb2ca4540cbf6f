"""The story of each process since the last tick, as incidents and observations."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from envhealth.core import incidents
from envhealth.core.fields import Value
from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.inputs import Pause, TickInput
from envhealth.core.observation import Flapping, Observation, as_cause
from envhealth.core.state import IncidentState, State, make_id
from envhealth.markers import machine
from envhealth.markers.processes import rules, sentences
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import RESTARTS, process_name
from envhealth.markers.processes.review import Review, review
from envhealth.markers.processes.rules import Outage, Restart
from envhealth.words.grammar import clauses

DOWN = ("stopped", "suspended")
SHORTEST_OUTAGE = 60  # a shorter one is only a restart
SHORTEST_RETURN = 5 * 60  # a life that is shorter, and that no tick saw, does not end an outage


@dataclass
class Story:
    """What has happened to all the processes."""

    state: State
    found: dict[str, Observation] = field(default_factory=dict)  # by marker key
    explains_pause: bool = False  # the ticks have paused because a process was away


def observe(state: State, inputs: TickInput, habitat: Habitat, *, is_first: bool) -> Story:
    """At a first baseline, what came before is not counted."""
    story, told_version = Story(state), state.markers.get(machine.VERSION.key)
    logs, kills, ends = {}, {}, []
    for key, observed in inputs.observations.items():
        if (name := process_name(key)) is None or not inputs.markers[key].is_process:
            continue
        found = review(key, name, state, inputs, habitat)
        passed = _passed(found)
        story.state = _record(story.state, found, passed)
        story.found[key] = _with_story(observed, found, passed, told_version)
        if (outage := state.open_incidents.get(key)) and _is_failed_start(found, outage):
            story.found[key] = replace(story.found[key], lasting_cause=outage.cause)
        if inputs.pause and key not in inputs.ignored and _explains(inputs.pause, found):
            story.explains_pause = True
        logs[key] = found.log
        ends += _times_of_ends(found)
        if found.earlier.oom:  # processes may share a cgroup
            kills[found.earlier.oom.cgroup_file] = _untold_kills(found, passed)

    # Trouble that was a process's own, such as its memory, ends where the outage begins.
    for key, observed in inputs.observations.items():
        if ends and inputs.markers[key].follows_process:
            story.found[key] = replace(observed, ended_at=min(ends))

    total = 0 if is_first else state.observed.oom_kills + sum(kills.values())
    remembered = replace(state.observed, processes=logs, oom_kills=total)
    story.state = replace(story.state, observed=remembered)
    return story


def summary(state: State) -> dict[str, Observation]:
    """The reading of `restarts`."""
    loops = [
        sentences.of_crash_loop(process_name(key) or "", loop)
        for key, log in state.observed.processes.items()
        if (loop := log.crash_loop)
    ]
    return {RESTARTS.key: Observation("frequent" if loops else "normal", as_cause(clauses(*loops)))}


def _record(state: State, found: Review, passed: list[IncidentState]) -> State:
    """Add the incidents that are over. One that goes on follows its condition, as any does."""
    key = found.key
    if _has_gone_again(found):
        state = incidents.close(state, key, found.restarts[0].at)
        cleared = replace(state.marker_state(key), condition=None)
        state = replace(state, marker_states=state.marker_states | {key: cleared})
    for incident in passed:
        state = incidents.add_closed(state, incident)
    if (loop := found.log.crash_loop) and not found.earlier.crash_loop:
        marked = (_counted_by_loop(i, loop.since) if i.key == key else i for i in state.incidents)
        state = replace(state, incidents=tuple(marked))
    return state


def _with_story(
    observed: Observation, found: Review, passed: list[IncidentState], told_version: Value | None
) -> Observation:
    restarts = found.restarts
    observed = replace(
        observed,
        count=len(restarts),
        ended_at=restarts[0].at if restarts else None,
        passed=tuple(incident.id for incident in passed),
        flapping=_flapping(found),
        is_approximate=True,  # unless a record says more
    )
    if found.gone and (outage := rules.outage(*found.gone, found.interval.now)):
        return replace(
            observed,
            cause=observed.cause or sentences.of_ending(found.gone[1]),
            began_at=outage.began_at,
            is_approximate=outage.is_approximate,
            level="critical" if _has_gone_again(found) else "ok",
        )
    if not restarts:
        return observed
    # Within a crash loop, only an outage is reported.
    has_outage = found.before in DOWN or found.value in DOWN or bool(passed)
    is_silent = restarts == found.in_crash_loop and not has_outage
    return replace(
        observed, cause=observed.cause or _cause(found, told_version), is_silent=is_silent
    )


def _cause(found: Review, told_version: Value | None) -> str:
    """Of the last restart, if that has no incident to give it."""
    last = found.restarts[-1]
    if last.verdict in ("clean", "muted"):
        return sentences.before_start(last.end)
    # The same notice has the new version, unless an earlier tick has reported that.
    if last.verdict == "deploy" and found.log.version == told_version:
        return sentences.of_deploy()
    return ""


def _flapping(found: Review) -> Flapping:
    if found.restarts and not any(restart.is_failure for restart in found.restarts):
        return "clears"
    if found.before not in DOWN and (found.restarts or found.value not in DOWN):
        return "exempt"  # the marker `restarts` reports one that keeps restarting
    return "counts"


def _is_still_down(found: Review) -> bool:
    """Whether an outage goes on, although the process may have tried to start."""
    if not found.before == found.value == "stopped":
        return False
    limits = [*(restart.at for restart in found.restarts), found.interval.now]
    for (_life, end), limit in list(zip(found.lives.ended, limits, strict=False))[1:]:
        if (end.ended_at or end.told_at or limit) - end.seen_at >= SHORTEST_RETURN:
            return False
    return True


def _is_failed_start(found: Review, outage: IncidentState) -> bool:
    """Whether the last life began within the outage, so that its end is not what caused that."""
    began_within = found.gone is not None and found.gone[1].seen_at > outage.started_at
    return began_within and _is_still_down(found)


def _has_gone_again(found: Review) -> bool:
    return found.before == found.value == "stopped" and not _is_still_down(found)


def _explains(pause: Pause, found: Review) -> bool:
    """Whether the process took the ticks with it, and was away for nearly all of the pause."""
    now, outages = found.interval.now, []
    for restart in found.restarts:
        is_recorded = restart.verdict in ("found gone", "incident")
        if restart.verdict == "away" or (
            is_recorded and rules.stops_the_ticks(restart.life, restart.end)
        ):
            outages.append((restart.outage, restart.at))
    if found.gone and rules.stops_the_ticks(*found.gone):
        outages.append((rules.outage(*found.gone, now), now))
    away = sum(until - max(outage.began_at, pause.began) for outage, until in outages if outage)
    return now - pause.began - away <= LONGEST_PAUSE


def _times_of_ends(found: Review) -> list[int]:
    """When each life that has ended since the last tick did so, as nearly as that is known."""
    new = [restart for restart in found.restarts if restart.verdict != "found gone"]
    times = [restart.outage.began_at if restart.outage else restart.at for restart in new]
    if found.gone and found.has_just_gone:
        outage = rules.outage(*found.gone, found.interval.now)
        times += [outage.began_at] if outage else []
    return times


def _untold_kills(found: Review, passed: list[IncidentState]) -> int:
    """A kill is no news of its own if a push gives it as the cause of an outage or a loop."""
    told = len(found.in_crash_loop) + len([incident for incident in passed if not incident.quiet])
    if found.has_just_gone:
        told += 1
    return max(0, found.interval.kills_in_cgroup - told)


def _passed(found: Review) -> list[IncidentState]:
    """The incidents that began and ended since the last tick."""
    if _is_still_down(found):
        return []
    passed = []
    for restart in found.restarts:
        incident = _incident(found.key, restart)
        # A crash loop counts its own restarts, but a long outage is always told.
        if incident and not (restart in found.in_crash_loop and incident.quiet):
            passed.append(incident)
    return passed


def _incident(key: str, restart: Restart) -> IncidentState | None:
    if restart.verdict not in ("away", "incident"):
        return None
    began_at, is_approximate = restart.outage or Outage(restart.at, is_approximate=False)
    incident = IncidentState(
        make_id(key, restart.life.started_at, restart.at),
        key,
        "warning",
        sentences.RESTARTED,
        began_at,
        restart.at,
        sentences.of_ending(restart.end),
        is_approximate=is_approximate,
        quiet=True,
    )
    if restart.verdict == "away":
        return replace(incident, value=sentences.AWAY, is_pause=True)
    if (length := restart.at - began_at) < SHORTEST_OUTAGE:
        return incident
    return replace(incident, level="critical", value="stopped", quiet=length <= LONGEST_PAUSE)


def _counted_by_loop(incident: IncidentState, since: int) -> IncidentState:
    """Mark the restarts with which a crash loop began, since its own incident counts them."""
    is_in_loop = incident.value == sentences.RESTARTED and (incident.ended_at or 0) >= since
    return replace(incident, is_counted_elsewhere=True) if is_in_loop else incident
