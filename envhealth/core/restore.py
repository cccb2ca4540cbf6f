"""Recovery after a store was restored from a backup, or lost.

The inbox and the stored state then disagree about what has been reported. Whichever of them is
behind, the tick compares the readings with the inbox's last values and reports the difference.
Where two copies of the state have gone separate ways, their incidents and pushes are merged.
"""

import hashlib
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import incidents, pushes
from envhealth.core.conditions import FAILING_FOR
from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Flap, MarkerState, RangeStats, State, Step


class InboxState(Struct, frozen=True):
    """What the database says has been reported. `source_ref` is that of its newest notice."""

    source_ref: str
    # The last notified step of each marker. Set only when the inbox and the state disagree.
    last_notified: dict[str, Step] = {}
    # The key, time and value of every step in the recent notices.
    notified_steps: frozenset[tuple[str, int, Value]] = frozenset()


def reconcile(newest: State, others: Iterable[State], in_database: State | None) -> State:
    """Add what the other copies know to the newest. `in_database` is None if it was not read.

    A copy that is merely behind has nothing to add. The database's may have, after HOME was wiped
    or restored during an outage. So may one with fewer saves but a later tick.
    """
    for other in others:
        if other is in_database or _ticked_at(other) > _ticked_at(newest):
            newest = replace(
                newest,
                incidents=incidents.merge(newest.incidents, other.incidents),
                pushes=pushes.merge(newest.pushes, other.pushes),
                last_tick=max(newest, other, key=_ticked_at).last_tick,
            )
    if in_database is None:
        return newest
    # The database has the rows of its own copy's incidents, and no others for certain.
    written = {incident.id: incident for incident in in_database.incidents}
    checked = (
        i if written.get(i.id) == i else replace(i, recorded=False) for i in newest.incidents
    )
    return replace(newest, incidents=tuple(checked))


def _ticked_at(state: State) -> int:
    return state.last_tick.at if state.last_tick else 0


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
    since, flaps = dict(state.since), dict(state.flaps)
    if key not in since or state.markers.get(key) != step.after:
        since[key] = step.at
    if step.event == "unstable":
        flaps[key] = Flap(((step.at, step.severity),), unstable=True)
    elif key in flaps and flaps[key].unstable:
        del flaps[key]
    return replace(
        state,
        markers=state.markers | {key: step.after},
        marker_states=state.marker_states | {key: _restored_marker_state(state, marker, step, now)},
        since=since,
        flaps=flaps,
    )


def _restored_marker_state(state: State, marker: Marker, step: Step, now: int) -> MarkerState:
    marker_state = state.marker_state(marker.key)
    stats = replace(marker_state.range_stats or RangeStats(), reported=step.range is not None)
    if step.range:
        stats = replace(stats, last_seen=dict.fromkeys(step.range, now))
    failing = step.event == "failing"
    return replace(
        marker_state,
        known=step.origin if step.after in (UNKNOWN, marker.failed) else None,
        failing_since=max(0, step.at - FAILING_FOR) if failing else marker_state.failing_since,
        probe_failed_too_long=failing,
        range_stats=stats,
    )
