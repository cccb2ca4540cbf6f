"""Conditions: what is wrong now, for as long as it lasts."""

from collections.abc import Mapping

from msgspec.structs import replace

from envhealth.core.inputs import Case
from envhealth.core.marker import Marker
from envhealth.core.state import (
    UNKNOWN,
    Condition,
    Level,
    Severity,
    State,
    Track,
    Value,
    rank,
    worst,
)

FAILING_FOR = 15 * 60


def judge(case: Case) -> Case:
    """The first stage: keep the reading, the last known value and the condition."""
    began = case.was.failing_since
    failing_since = min(case.now if began is None else began, case.now)
    track = replace(
        case.track,
        reading=_number(case),
        ignored=False,
        known=case.known if case.blind else None,
        failing_since=failing_since if case.reading.fault else None,
        overdue=bool(case.reading.fault) and case.now - failing_since >= FAILING_FOR,
    )
    return replace(case, track=replace(track, condition=_condition(case, track)))


def present(state: State, markers: Mapping[str, Marker]) -> dict[str, Condition]:
    """The worst first. A baseline without tracks, as from a history row, is judged by value."""
    found = {key: c for key in state.markers if (c := state.track(key).condition)}
    for key, value in state.markers.items():
        if not state.tracks and (level := markers[key].level_of(value)) != "ok":
            ticked = state.last_tick.at if state.last_tick else None
            found[key] = Condition(value, level, state.since.get(key, ticked))
    return dict(sorted(found.items(), key=lambda item: -rank(item[1].level)))


def standing(state: State, marker: Marker, origin: Value) -> Severity:
    """How much is left of the trouble that began when the marker left `origin`."""
    track, value = state.track(marker.key), state.known(marker.key)
    level = track.condition.level if track.condition else "ok"
    if track.habit and track.habit.ranged:  # within its range, only an unusual hour is trouble
        origin = track.habit.strayed or value
    moved = value not in (origin, UNKNOWN)
    return worst([level, marker.severity_of(origin, value) if moved else "info"])


def _number(case: Case) -> float | None:
    raw = case.reading.raw
    if not case.marker.bands or not isinstance(raw, int | float):
        return None
    return int(raw) if isinstance(raw, bool) else raw


def _condition(case: Case, track: Track) -> Condition | None:
    suspects: list[tuple[Value, Level]] = [(case.value, case.marker.level_of(case.value))]
    if case.blind:
        suspects.append((case.known, case.marker.level_of(case.known)))
    if track.overdue:
        suspects.append((case.value, "warning"))
    value, level = max(suspects, key=lambda suspect: rank(suspect[1]))
    if level == "ok":
        return None
    earlier = case.was.condition
    if earlier and earlier.level == level:
        since = earlier.since
    elif value == case.before and case.since is not None:
        since = case.since
    else:
        since = case.now
    return Condition(value, level, since, case.reading.cause, last_known=value != case.value)
