"""Recovery after a store was restored from a backup, or lost.

The inbox and the stored state then disagree about what has been reported. Whichever of them is
behind, the tick compares the readings with the inbox's last values and reports the difference.
"""

import hashlib
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.conditions import FAILING_FOR
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Flap, MarkerState, RangeStats, State, Step, Value


class InboxState(Struct, frozen=True):
    """What the database says has been reported. `source_ref` is that of its newest notice."""

    source_ref: str
    # The last notified step of each marker. Set only when the inbox and the state disagree.
    last_notified: dict[str, Step] = {}
    # The key, time and value of every step in the recent notices.
    notified_steps: frozenset[tuple[str, int, Value]] = frozenset()


def adopt(state: State, inbox: InboxState, markers: Mapping[str, Marker], now: int) -> State:
    """Return the state with the last notified values as its baseline.

    A marker with a held change is left alone, because delivering that will correct the inbox.
    """
    held = tuple(
        change
        for change in state.held
        if (change.key, change.steps[-1].at, change.steps[-1].after) not in inbox.notified_steps
    )
    keys = (markers.keys() | state.markers.keys()) - {change.key for change in held}
    # This state may have reported the same change before, so the next `source_ref` must differ.
    identity = hashlib.sha256(f"{state.identity}{inbox.source_ref}".encode()).hexdigest()[:32]
    state = replace(state, identity=identity, held=held)
    for key, step in inbox.last_notified.items():
        if key in keys:
            state = _adopt_step(state, markers[key], step, now)
    return state


def _adopt_step(state: State, marker: Marker, step: Step, now: int) -> State:
    """Set one marker's stored state to what it was just after `step` was notified."""
    key = marker.key
    since, flaps, alarms = dict(state.since), dict(state.flaps), dict(state.alarms)
    if key not in since or state.markers.get(key) != step.after:
        since[key] = step.at
    if step.note == "unstable":
        flaps[key] = Flap(((step.at, step.severity),), unstable=True)
    elif key in flaps and flaps[key].unstable:
        del flaps[key]
    if _is_alarm(marker, step):
        alarms.setdefault(key, step.origin)
    return replace(
        state,
        markers=state.markers | {key: step.after},
        marker_states=state.marker_states | {key: _restored_marker_state(state, marker, step, now)},
        since=since,
        flaps=flaps,
        alarms=alarms,
    )


def _is_alarm(marker: Marker, step: Step) -> bool:
    """Whether this step would have been pushed, and reports trouble that had not ended."""
    if step.severity == "info":
        return False
    if step.note == "unstable" or step.kind in ("failing", "stayed"):
        return True
    worsened = not step.range and marker.severity_of(step.origin, step.after) != "info"
    return worsened or marker.level_of(step.after) != "ok"


def _restored_marker_state(state: State, marker: Marker, step: Step, now: int) -> MarkerState:
    marker_state = state.marker_state(marker.key)
    stats = replace(
        marker_state.range_stats or RangeStats(), at_least_since={}, reported=step.range is not None
    )
    if step.range:
        stats = replace(stats, last_seen=dict.fromkeys(step.range, now))
    if step.kind == "stayed" and step.range and not stats.normal_peak:
        best = min(step.range, key=lambda end: marker.trend(step.after, end))
        stats = replace(stats, last_sustained={str(step.after): step.at}, normal_peak=best)
    if step.kind == "returned":
        stats = replace(stats, normal_peak=None)
    failing = step.kind == "failing"
    return replace(
        marker_state,
        known=step.origin if step.after in (UNKNOWN, marker.failed) else None,
        failing_since=max(0, step.at - FAILING_FOR) if failing else marker_state.failing_since,
        overdue=failing,
        range_stats=stats,
    )
