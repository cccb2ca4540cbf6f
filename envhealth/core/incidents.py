"""Incidents: when one opens, gets worse and closes, and which of them the state keeps."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from envhealth.core import conditions
from envhealth.core.inputs import Pause, TickInput
from envhealth.core.observation import NOT_MEASURED, naming
from envhealth.core.state import (
    TICKS,
    Condition,
    IncidentState,
    LastTick,
    State,
    Step,
    Uptime,
    make_id,
    rank,
)

LONGEST_PAUSE = 15 * 60  # between two ticks
RECENT = 7 * 86400
COUNTED = 30 * 86400  # the period that `occurrence` covers
MAX_MISSING = 50  # names in one incident
MAX_CLOSED = 30
MAX_PAUSES = 5  # counted apart, so that a laptop's naps do not push out real trouble
MAX_UNRECORDED = 200


def update(old: State, state: State, inputs: TickInput) -> State:
    """Make `state.incidents` follow its conditions. `old` is the state before this tick."""
    current = conditions.current(state)
    current = {key: found for key, found in current.items() if key not in inputs.ignored}

    # 1. Open an incident for each new condition, and for each that has become another kind.
    for key, incident in state.open_incidents.items():
        is_other = key in current and current[key].value != incident.value
        if is_other and inputs.markers[key].has_kinds and key not in state.unstable:
            observed = inputs.observations.get(key, NOT_MEASURED)
            state = close(state, key, incident.last_event_at or observed.ended_at or inputs.now)
    incidents = list(state.incidents)
    for key in sorted(current.keys() - state.open_incidents.keys()):
        before = old.markers.get(key)
        opened = _open(key, current[key], incidents, inputs)
        incidents.append(replace(opened, before=None if before == opened.value else before))

    # 2. Update or close each open one.
    for n, incident in enumerate(incidents):
        if incident.ended_at is None:
            is_unstable = incident.key in state.unstable
            updated = _follow(incident, current.get(incident.key), is_unstable, inputs)
            incidents[n] = incident if updated == incident else replace(updated, recorded=False)

    # 3. When a marker turns out to be unstable, its last few incidents were really one.
    for key in set(state.unstable) - set(old.unstable):
        if flap := old.flaps.get(key):
            incidents = _join_since(incidents, key, flap.recent[0][0], inputs)
    return replace(state, incidents=_bounded(incidents, inputs.now))


def close(state: State, key: str, at: int) -> State:
    """End the marker's open incident, if it has one."""
    if (found := state.open_incidents.get(key)) is None:
        return state
    closed = replace(found, ended_at=max(at, found.started_at), ends_at=None, recorded=False)
    return replace(state, incidents=tuple(closed if i is found else i for i in state.incidents))


def add_closed(state: State, incident: IncidentState) -> State:
    """Record trouble that is only noticed when it is over."""
    if any(other.id == incident.id for other in state.incidents):
        return state
    return replace(state, incidents=(*state.incidents, incident))


def with_incident(step: Step, incident: IncidentState) -> Step:
    """A step that has no cause of its own is about the names in its incident."""
    missing = step.missing if step.cause else incident.missing
    return with_events(replace(step, incident=incident.id, missing=missing), incident)


def with_events(step: Step, incident: IncidentState) -> Step:
    """If the incident is known only from events, add how many there were, and when."""
    if incident.last_event_at is None or not incident.count:
        return step
    last = max(incident.started_at, incident.last_event_at)
    return replace(step, count=incident.count, events=(incident.started_at, last))


def with_ending(step: Step, incident: IncidentState, pause: Pause | None) -> Step:
    """Add the incident that the step ends, so that a notice and a push say the same of it."""
    ended = incident.ended_at or step.at
    is_end_unknown = pause is not None and ended == pause.began and not incident.last_event_at
    was_clock_set_back = step.at < incident.started_at
    is_only_a_moment = step.event == "passed" and ended == incident.started_at
    has_length = not (
        is_end_unknown or was_clock_set_back or is_only_a_moment or incident.was_unstable
    )
    lasted = ended - incident.started_at if has_length else None
    return replace(
        with_incident(step, incident),
        lasted=lasted,
        began_at=incident.started_at,
        is_approximate=incident.is_approximate,
        former_cause=incident.cause,
    )


def find_pause(last: LastTick | None, now: int, uptime: Uptime) -> Pause | None:
    if last is None or (seconds := now - last.at) <= LONGEST_PAUSE:
        return None
    if (before := last.uptime) is None:
        return Pause(last.at, "")
    if uptime.has_rebooted(last, now):
        return Pause(last.at, "rebooted")
    has_slept = before.boot_id == uptime.boot_id and uptime.asleep - before.asleep > seconds / 2
    return Pause(last.at, "slept" if has_slept else "")


def add_pause(state: State, pause: Pause, now: int, cause: str) -> State:
    id_, began = make_id(TICKS, pause.began), pause.began
    incident = IncidentState(id_, TICKS, "warning", "paused", began, now, cause)
    return add_closed(state, replace(incident, quiet=True, is_pause=True))


def merge(
    newer: Sequence[IncidentState], older: Sequence[IncidentState]
) -> tuple[IncidentState, ...]:
    """Combine two copies of the state's incidents, each of which may know more than the other."""
    known = {id_ for incident in newer for id_ in (incident.id, *incident.absorbed)}
    merged = {incident.id: incident for incident in older if incident.id not in known}
    by_id = {incident.id: incident for incident in older}
    for incident in newer:
        merged[incident.id] = max(incident, by_id.get(incident.id, incident), key=_progress)

    # A marker has one open incident. Each copy has seen it in trouble, and none has seen an end.
    still_open = [incident for incident in merged.values() if incident.ended_at is None]
    for first, second in pairwise(sorted(still_open, key=lambda i: (i.key, i.started_at))):
        if first.key == second.key:
            first = merged.pop(first.id)
            worse = max(first, second, key=lambda incident: rank(incident.level))
            absorbed = (*first.absorbed, first.id, *second.absorbed)
            joined = replace(second, level=worse.level, value=worse.value, absorbed=absorbed)
            merged[second.id] = replace(joined, started_at=first.started_at, recorded=False)
    return tuple(merged.values())


def recent(state: State, now: int) -> list[IncidentState]:
    """The open incidents, and those that ended in the last 7 days. The newest is first."""
    found = [
        i
        for i in state.incidents
        if i.ended_at is None or now - (i.recovered_at or i.ended_at) <= RECENT
    ]
    return sorted(found, key=lambda incident: incident.started_at)[::-1]


def _open(
    key: str, condition: Condition, earlier: list[IncidentState], inputs: TickInput
) -> IncidentState:
    ends = [incident.ended_at or 0 for incident in earlier if incident.key == key]
    began = min(inputs.now, max([condition.since or inputs.now, *ends]))
    return IncidentState(
        make_id(inputs.identity, key),
        key,
        condition.level,
        condition.value,
        began,
        cause=_lasting_cause(condition),
        is_approximate=inputs.observations.get(key, NOT_MEASURED).is_approximate,
        quiet=bool(inputs.muting(key)),
    )


def _follow(
    incident: IncidentState, condition: Condition | None, is_unstable: bool, inputs: TickInput
) -> IncidentState:
    observed = inputs.observations.get(incident.key, NOT_MEASURED)
    incident = replace(
        incident,
        was_unstable=incident.was_unstable or is_unstable,
        count=max(incident.count, observed.count),
        recovered_at=observed.recovered_at,
    )
    if incident.key in inputs.observations:  # a marker that has left keeps its last evidence
        incident = replace(incident, last_event_at=observed.last_event_at)
    if condition:
        quiet = incident.quiet and bool(inputs.muting(incident.key))
        now = replace(
            incident,
            level=condition.level,
            value=condition.value,
            cause=_lasting_cause(condition),
            missing=condition.missing,
        )
        return _worst_of(replace(incident, ends_at=None, quiet=quiet), now, inputs)

    # What was last seen before a pause is not known to have lasted any longer.
    seen_gone = inputs.pause.began if inputs.pause else inputs.now
    known_end = incident.last_event_at or incident.ends_at or observed.ended_at
    ends_at = max(incident.started_at, known_end or seen_gone)
    if is_unstable:
        return replace(incident, ends_at=ends_at)
    return replace(incident, ends_at=None, ended_at=ends_at)


def _lasting_cause(condition: Condition) -> str:
    return condition.cause if condition.lasting_cause is None else condition.lasting_cause


def _worst_of(incident: IncidentState, later: IncidentState, inputs: TickInput) -> IncidentState:
    """The level and the value are the worst so far. The cause is the latest, or all the names."""
    worsening = rank(later.level) - rank(incident.level)
    if (worsening or inputs.markers[incident.key].trend(incident.value, later.value)) > 0:
        incident = replace(incident, level=later.level, value=later.value)
    if missing := tuple(sorted({*incident.missing, *later.missing}))[:MAX_MISSING]:
        return replace(incident, missing=missing, cause=naming(missing))
    return replace(incident, cause=later.cause or incident.cause)


def _join_since(
    incidents: list[IncidentState], key: str, since: int, inputs: TickInput
) -> list[IncidentState]:
    """Extend the marker's open incident back over those that ended after `since`."""
    own = [i for i in incidents if i.key == key]
    own = [i for i in own if i.ended_at is None or (i.recovered_at or i.ended_at) >= since]
    if len(own) < 2 or own[-1].ended_at is not None:
        return incidents
    joined, latest = own[0], own[-1]
    for incident in own[1:]:
        joined = _worst_of(joined, incident, inputs)
    joined = replace(
        joined,
        id=latest.id,
        ended_at=None,
        ends_at=latest.ends_at,
        count=sum(incident.count for incident in own),
        last_event_at=latest.last_event_at,
        recovered_at=latest.recovered_at,
        quiet=all(incident.quiet for incident in own),
        was_unstable=True,
        absorbed=tuple(incident.id for incident in own[:-1]),
        recorded=False,
    )
    return [*(incident for incident in incidents if incident not in own), joined]


def _progress(incident: IncidentState) -> tuple[bool, bool, int]:
    """Of two copies of one incident, the later has the greater result."""
    return incident.ended_at is not None, not incident.quiet, rank(incident.level)


def _bounded(incidents: list[IncidentState], now: int) -> tuple[IncidentState, ...]:
    """Keep the open ones, those that ended last, and those that wait for the database."""
    closed = sorted((i for i in incidents if i.ended_at is not None), key=lambda i: i.ended_at or 0)
    pauses, others = [i for i in closed if i.is_pause], [i for i in closed if not i.is_pause]
    latest = [*pauses[-MAX_PAUSES:], *others[-MAX_CLOSED:]]
    kept = {i.id for i in latest if now - (i.ended_at or 0) <= COUNTED}
    kept |= {i.id for i in closed[-MAX_UNRECORDED:] if not i.recorded}
    return tuple(i for i in incidents if i.ended_at is None or i.id in kept)
