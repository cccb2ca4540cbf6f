"""Conditions: the markers whose level is not `ok`, for as long as that lasts."""

from msgspec.structs import replace

from envhealth.core.fields import Level, Value
from envhealth.core.inputs import MarkerCheck
from envhealth.core.marker import Marker
from envhealth.core.state import INBOX, UNKNOWN, Condition, Severity, State, rank, worst

FAILING_FOR = 15 * 60  # a probe that fails for this long is a warning


def update_condition(check: MarkerCheck) -> MarkerCheck:
    """Stage: record the marker's reading, its last known value and its condition."""
    began = check.previous.failing_since
    failing_since = min(check.now if began is None else began, check.now)
    has_failed_too_long = bool(check.observed.fault) and check.now - failing_since >= FAILING_FOR
    check = check.storing(
        reading=_number(check),
        ignored=False,
        known=check.known if check.unreadable else None,
        failing_since=failing_since if check.observed.fault else None,
        probe_failed_too_long=has_failed_too_long,
    )
    return check.storing(condition=_condition(check))


def current(state: State) -> dict[str, Condition]:
    """The conditions by key, worst first."""
    found = {key: c for key in state.markers if (c := state.marker_state(key).condition)}
    if state.inbox_condition:
        found[INBOX] = state.inbox_condition
    return dict(sorted(found.items(), key=lambda item: -rank(item[1].level)))


def note_inbox_failure(state: State, cause: str, now: int) -> State:
    """Record whether the inbox failed at this tick. The second failure in a row is critical."""
    failures, condition = state.inbox_failures + 1 if cause else 0, None
    if failures > 1:
        first = state.last_tick.at if state.last_tick else now
        since = state.inbox_condition.since if state.inbox_condition else first
        condition = Condition("error", "critical", since, cause)
    return replace(state, inbox_failures=failures, inbox_condition=condition)


def remaining_severity(state: State, marker: Marker, origin: Value) -> Severity:
    """How severe the marker's current value still is, compared with the earlier value `origin`."""
    marker_state, value = state.marker_state(marker.key), state.known(marker.key)
    level = marker_state.condition.level if marker_state.condition else "ok"
    moved = value not in (origin, UNKNOWN)
    return worst([level, marker.severity_of(origin, value) if moved else "info"])


def _number(check: MarkerCheck) -> float | None:
    """The number behind a banded value, or the one to format. Otherwise None."""
    raw = check.observed.value
    if not (check.marker.bands or check.marker.format) or not isinstance(raw, int | float):
        return None
    return int(raw) if isinstance(raw, bool) else raw


def _condition(check: MarkerCheck) -> Condition | None:
    candidates: list[tuple[Value, Level]] = [(check.value, check.marker.level_of(check.value))]
    candidates.append((check.value, check.observed.level))
    earlier = check.previous.condition
    if check.unreadable:
        candidates.append((check.known, check.marker.level_of(check.known)))
        if earlier and earlier.value == check.known != UNKNOWN:
            candidates.append((earlier.value, earlier.level))
    if check.marker_state.probe_failed_too_long:
        candidates.append((check.value, "warning"))
    value, level = max(candidates, key=lambda candidate: rank(candidate[1]))
    if level == "ok":
        return None
    found = Condition(
        value,
        level,
        since=None,
        cause=check.observed.cause,
        last_known=value != check.value,
        lasting_cause=check.observed.lasting_cause,
        missing=check.observed.missing,
    )
    if earlier and _is_same_trouble(check.marker, earlier, found):
        since = earlier.since
    elif check.observed.began_at is not None:
        since = check.observed.began_at
    elif value == check.before and check.since is not None and check.observed.level == "ok":
        since = check.since
    else:
        since = check.now
    return replace(found, since=since)


def _is_same_trouble(marker: Marker, earlier: Condition, later: Condition) -> bool:
    """Whether one sentence gives both. That is about a level with bands, and else about a value."""
    if marker.bands:
        return earlier.level == later.level
    has_other_names = earlier.missing != later.missing and not later.last_known
    return earlier.value == later.value and not has_other_names
