"""Recovery after a store was restored from a backup, or lost.

The inbox and the stored state then disagree about what has been reported. Whichever of them is
behind, the tick compares the readings with the inbox's last values and reports the difference.
Incidents and the log of pushes are kept in both stores, and are merged.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import incidents, pushes
from envhealth.core.conditions import FAILING_FOR
from envhealth.core.marker import Marker
from envhealth.core.state import (
    UNKNOWN,
    Flap,
    Incident,
    LastTick,
    MarkerState,
    Observed,
    PushLog,
    RangeStats,
    State,
    Step,
    Text,
    Time,
    Token,
    Value,
)


class InboxState(Struct, frozen=True):
    """What the database says has been reported. `source_ref` is that of its newest notice."""

    source_ref: str
    # The last notified step of each marker. Set only when the inbox and the state disagree.
    last_notified: dict[str, Step] = {}
    # The key, time and value of every step in the recent notices.
    notified_steps: frozenset[tuple[str, int, Value]] = frozenset()


class Checkpoint(Struct, frozen=True):
    """What a tick leaves in the database for the next one, in case its state is lost."""

    incidents_token: Token = ""
    pushes: PushLog = PushLog()
    unstable: tuple[Text, ...] = ()  # for the admins of other instances
    # These two change at every tick, so they are left out while Redis holds the state.
    ticked_at: Time | None = None
    observed: Observed = Observed()

    @classmethod
    def of(cls, state: State, now: int, *, in_redis: bool) -> Self:
        lasting = cls(state.incidents_token, state.pushes, tuple(state.unstable))
        return lasting if in_redis else replace(lasting, ticked_at=now, observed=state.observed)


def resume(state: State, checkpoint: Checkpoint, rows: Iterable[Incident] | None) -> State:
    """Add what the database knows. `rows` are its recent incidents, or None if they match ours."""
    # A state from the history has no time of its own.
    last = state.last_tick if state.sequence else None
    if checkpoint.ticked_at and checkpoint.ticked_at > (last.at if last else 0):
        last = LastTick(checkpoint.ticked_at, last.problems if last else {})
        state = replace(state, observed=checkpoint.observed)
    return replace(
        state,
        incidents=state.incidents if rows is None else incidents.merge(state.incidents, rows),
        pushes=pushes.merge(state.pushes, checkpoint.pushes),
        last_tick=last,
    )


def for_reading(state: State, checkpoint: Checkpoint, rows: Iterable[Incident]) -> State:
    """Complete a state from a history row, for a reader who cannot reach the real one."""
    flap = Flap(((0, "info"),), unstable=True)
    return replace(
        state,
        incidents=tuple(rows),
        incidents_token=checkpoint.incidents_token,
        flaps=dict.fromkeys(checkpoint.unstable, flap),
    )


def with_lost_changes(state: State, inbox: InboxState) -> InboxState:
    """A state from the history has lost its held changes, but their incidents are still quiet."""
    lost = {
        key: Step(incident.started_at, incident.before, incident.before, "info")
        for key, incident in state.open_incidents.items()
        if incident.quiet and incident.before is not None and not state.sequence
    }
    return replace(inbox, last_notified=inbox.last_notified | lost)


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
    if step.note == "unstable":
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
