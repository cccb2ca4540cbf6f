"""The decision: from the stored state and the present values, what to store and what to tell."""

import hashlib
import json
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import flapping
from envhealth.core.changes import join
from envhealth.core.marker import Marker
from envhealth.core.severity import CRITICAL_VALUES, Severity
from envhealth.core.state import Change, Flap, Notice, Revision, State, Step, Value

Action = Literal["baseline_init", "quiet", "held", "deduped", "notified", "busy"]

MAX_UNRECORDED = 100


class Decision(Struct, frozen=True):
    """`news` is what this tick has found; `notice` is to be saved as pending, then delivered."""

    action: Action
    state: State
    news: tuple[Change, ...] = ()
    notice: Notice | None = None


def begin(old: State | None, values: dict[str, Value], now: int, identity: str) -> Decision:
    """Adopt the present values without telling anyone. A reset keeps only the history."""
    old = old or State(markers={})
    state = State(markers=old.markers, revision=old.revision, unrecorded=_link(old, old.revision))
    state = _revise(state, values, now, identity, awaits_notice=False)
    return Decision("baseline_init", replace(state, since=dict.fromkeys(values, now)))


def decide(
    old: State,
    values: dict[str, Value],
    markers: Mapping[str, Marker],
    now: int,
    identity: str,
    *,
    dev: bool = False,
) -> Decision:
    """`identity` is a fresh random name, for the new state if it needs one."""
    news = []
    flaps = {}
    for key in sorted(values.keys() & old.markers.keys()):
        if dev and key == "boot_started_at":
            continue
        flap, step = _follow(old, markers[key], values[key], now)
        if flap:
            flaps[key] = flap
        if step:
            news.append(Change(key, (step,)))

    held = tuple(change for change in join(old.held, news) if change.key in values)
    state = replace(old, flaps=flaps, held=held)
    if news or values != old.markers or not old.revision_identity:
        state = _revise(state, values, now, identity, awaits_notice=bool(news))

    if not held and not old.pending:
        return Decision("quiet", replace(state, unrecorded=_link(state, state.revision)))
    if old.pending or values.get("postgres") == "error":
        return Decision("held", state, tuple(news))
    notice = Notice(_source_ref(held, values, old), held, state.revision)
    state = replace(state, identity=identity, held=(), pending=notice)
    return Decision("notified", state, tuple(news), notice)


def resolve(state: State, *, delivered: bool) -> State:
    """Drop the pending notice if the inbox has it, and hold its changes if not."""
    if state.pending is None:
        return state
    if not delivered:
        return replace(state, pending=None, held=join(state.pending.changes, state.held))
    unrecorded = _link(state, state.pending.revision, state.pending.source_ref)
    return replace(state, pending=None, unrecorded=unrecorded)


def _follow(old: State, marker: Marker, value: Value, now: int) -> tuple[Flap | None, Step | None]:
    before = old.markers[marker.key]
    flap = flapping.age(old.flaps.get(marker.key), now)
    if value != before:
        since = old.since.get(marker.key, now + 1)
        lasted = now - since if before in CRITICAL_VALUES and since <= now else None
        step = Step(now, before, value, marker.severity_of(before, value), lasted=lasted)
        return flapping.damp(flap, step)
    if flap and flapping.has_settled(flap, now):
        severity: Severity = "critical" if value in CRITICAL_VALUES else "info"
        return None, Step(now, "unstable", value, severity, note="settled")
    return flap, None


def _revise(
    state: State, values: dict[str, Value], now: int, identity: str, *, awaits_notice: bool
) -> State:
    was = state.markers
    moved = {key: (was.get(key), values.get(key)) for key in was | values} if was else {}
    changes = {key: pair for key, pair in moved.items() if pair[0] != pair[1]}
    number = state.revision + 1
    revision = Revision(identity, number, now, values, changes, None if awaits_notice else "")
    since = {key: at for key, at in state.since.items() if key in values}
    return replace(
        state,
        markers=values,
        identity=identity,
        revision=number,
        revision_identity=identity,
        since=since | {key: now for key in changes if key in values},
        unrecorded=(*state.unrecorded, revision)[-MAX_UNRECORDED:],
    )


def _link(state: State, up_to: int, source_ref: str = "") -> tuple[Revision, ...]:
    """Give the revisions that await a notice its `source_ref`, or the word that none will come."""
    return tuple(
        replace(revision, source_ref=source_ref)
        if revision.source_ref is None and revision.number <= up_to
        else revision
        for revision in state.unrecorded
    )


def _source_ref(changes: tuple[Change, ...], values: dict[str, Value], old: State) -> str:
    basis = json.dumps([old.identity, old.markers, values], sort_keys=True)
    fingerprint = hashlib.sha256(basis.encode()).hexdigest()[:16]
    return f"env-health:{','.join(change.key for change in changes)}:{fingerprint}"
