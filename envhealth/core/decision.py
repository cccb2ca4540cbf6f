"""The decision: given the stored state and the readings, what to store and what to report."""

import hashlib
import json
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions, incidents, pushes, restore, stages
from envhealth.core.fields import Value
from envhealth.core.inputs import TickInput
from envhealth.core.observation import NOT_MEASURED
from envhealth.core.restore import InboxState
from envhealth.core.state import (
    Change,
    Changes,
    MarkerState,
    Notice,
    Revision,
    State,
    Step,
    join_changes,
    worst,
)

Action = Literal["baseline_init", "quiet", "held", "deduped", "notified", "busy"]

MAX_UNRECORDED = 100
MAX_KEYS_IN_REF = 450  # characters. PostgreSQL cannot index a very long `source_ref`.


class Decision(Struct, frozen=True):
    """The outcome of a tick, before or after delivery.

    `news` has the changes that this tick found. `notice` is also `state.pending`: the tick saves it
    first, and then delivers it.
    """

    action: Action
    state: State
    news: Changes = ()
    notice: Notice | None = None


def begin(past: State, inputs: TickInput) -> Decision:
    """Take the readings as the baseline, with no notice. History, incidents and pushes go on."""
    # Trouble that stands keeps its start.
    standing = {key: c for key, c in conditions.current(past).items() if key in inputs.observations}
    seed = State(
        markers={key: past.markers[key] for key in standing},
        marker_states={key: MarkerState(condition=found) for key, found in standing.items()},
    )
    state, _, _ = stages.run_stages(seed, inputs)
    values = state.markers
    state = replace(
        state,
        markers=past.markers,
        flaps={},
        revision=past.revision,
        unrecorded=_link_revisions(replace(past, held=())).unrecorded,
        last_notice_ref=None if past.markers else "",
        incidents=past.incidents,
        inbox_failures=past.inbox_failures,
        inbox_condition=past.inbox_condition,
        pushes=past.pushes,
        observed=past.observed,
        silences=past.silences,
    )
    state = _add_revision(state, values, inputs.now, inputs.identity, found=())
    state = incidents.update(past, state, inputs)
    state = pushes.with_targets(state, inputs.targets, first_baseline=True)
    return Decision("baseline_init", state)


def decide(old: State, inputs: TickInput, inbox: InboxState | None = None) -> Decision:
    """Compare the readings with `old`. `inbox` is None if the database could not be read."""
    if inbox is None:
        return _decide(inputs, stored=old, compare_with=old)
    old = replace(old, last_notice_ref=inbox.source_ref)
    plan = _decide(inputs, stored=old, compare_with=old)
    is_retry = plan.notice is not None and plan.notice.source_ref == inbox.source_ref
    if is_retry or not inbox.last_notified:
        return plan
    notified = restore.adopt(old, inbox, inputs.markers, inputs.now)
    return _decide(inputs, stored=old, compare_with=notified)


def conclude(plan: Decision, created: int | None, recipients: int) -> Decision:
    """Update the plan after delivery. `created` counts the new rows, or is None if that failed."""
    if created is None:
        return replace(plan, action="held")
    state = resolve(plan.state, delivered=True)
    if created == recipients:
        return replace(plan, state=state)
    # Some rows existed, so this is a retry. The first attempt has sent the signal.
    return Decision("notified" if created else "deduped", state, notice=plan.notice)


def resolve(state: State, *, delivered: bool) -> State:
    """Clear the pending notice. If it was not delivered, hold its changes for the next one."""
    if (notice := state.pending) is None:
        return state
    if not delivered:
        return replace(state, pending=None, held=join_changes(notice.changes, state.held))
    state = _link_revisions(state, notice)
    return replace(state, pending=None, last_notice_ref=notice.source_ref)


def _decide(inputs: TickInput, *, stored: State, compare_with: State) -> Decision:
    """The two states differ only after a restore."""
    old = compare_with
    state, found, needs_revision = stages.run_stages(old, inputs)
    state = incidents.update(old, state, inputs)
    found = tuple(_with_incidents(change, old, state, inputs) for change in found)
    if needs_revision or not old.revision_identity:
        values, state = state.markers, replace(state, markers=old.markers)
        state = _add_revision(state, values, inputs.now, inputs.identity, found)
    # After a restore, notify again but do not push or signal again.
    unmoved = dict(stored.markers.items() & state.markers.items())
    renotified = {key for key, value in unmoved.items() if old.markers[key] != value}
    news = tuple(change for change in found if change.key not in renotified)
    due, waiting, unsilenced = _route(old, state, found, inputs)
    to_push = {c.key: c for c in news if not c.silenced} | {c.key: c for c in unsilenced}
    state = pushes.add_alerts(old, state, to_push.values(), inputs.now)

    if not due and not waiting and not old.pending:
        state = _link_revisions(replace(state, held=()))
        return Decision("quiet", state)
    if not due or old.pending or inputs.inbox_down:
        return Decision("held", replace(state, held=join_changes(due, waiting)), news)
    notice = Notice(_source_ref(due, state.markers, old), due, state.revision)
    state = replace(state, identity=inputs.identity, held=waiting, pending=notice)
    return Decision("notified", state, news, notice)


def _with_incidents(change: Change, old: State, state: State, inputs: TickInput) -> Change:
    """Give the step the ids of its incidents, and what is known of the last one that has ended."""
    (step,), key = change.steps, change.key
    ids = {*inputs.observations[key].passed}
    if was_open := old.open_incidents.get(key):
        ids.add(was_open.id)
    ended = [i for i in state.incidents if i.id in ids and i.ended_at is not None]
    if ended:
        step = incidents.with_ending(step, ended[-1], inputs.pause)
    if still_open := state.open_incidents.get(key):
        step = incidents.with_incident(step, still_open)
    earlier = tuple(incident.id for incident in ended if incident.id != step.incident)
    return replace(change, steps=(replace(step, earlier_incidents=earlier),))


def _source_ref(changes: Changes, values: dict[str, Value], old: State) -> str:
    basis = json.dumps([old.identity, old.markers, values], sort_keys=True)
    fingerprint = hashlib.sha256(basis.encode()).hexdigest()[:16]
    keys = ",".join(change.key for change in changes)
    return f"env-health:{keys[:MAX_KEYS_IN_REF]}:{fingerprint}"


class _Routes(NamedTuple):
    due: Changes  # to be delivered as soon as the inbox can be written
    waiting: Changes  # held until their silence ends
    unsilenced: Changes  # the part of `due` whose silence has just ended


def _route(old: State, state: State, found: Changes, inputs: TickInput) -> _Routes:
    """Sort the held and the new changes into those to deliver and those that stay silenced."""
    due, waiting, unsilenced = [], [], []
    for change in join_changes(old.held, _catch_up(old, state, found, inputs.now), found):
        if change.key in inputs.ignored:
            continue
        if change.silenced and inputs.is_silenced(change.key):
            waiting.append(change)
        elif change.silenced:
            unsilenced.append(_after_silence(change, state, inputs))
        else:
            due.append(change)
    return _Routes(join_changes(due, unsilenced), tuple(waiting), tuple(unsilenced))


def _catch_up(old: State, state: State, found: Changes, now: int) -> Changes:
    """Add a last step to a held change whose later steps were suppressed by flap damping."""
    last = {c.key: c.steps[-1] for c in old.held if c.key in state.unstable}
    return tuple(
        Change(key, (Step(now, last[key].after, state.markers[key], "info", "unstable"),))
        for key in last.keys() - {change.key for change in found}
        if last[key].after != state.markers[key]
    )


def _after_silence(change: Change, state: State, inputs: TickInput) -> Change:
    """Regrade a silenced change: it is only as severe as the trouble that remains."""
    origin = next((s for s in change.steps if s.silenced), change.steps[0]).origin
    *earlier, last = (replace(s, severity="info") if s.silenced else s for s in change.steps)
    if not inputs.observations.get(change.key, NOT_MEASURED).is_side_effect:
        remaining = conditions.remaining_severity(state, inputs.markers[change.key], origin)
        last = replace(last, severity=worst([last.severity, remaining]))
    return Change(change.key, (*earlier, last), change.omitted)


def _add_revision(
    state: State, values: dict[str, Value], now: int, identity: str, found: Changes
) -> State:
    """Make `values` the baseline, and queue a history row for it."""
    was = state.markers
    moved = {key: (was.get(key), values.get(key)) for key in was | values} if was else {}
    changes = {key: pair for key, pair in moved.items() if pair[0] != pair[1]}
    number = state.revision + 1
    unreported = tuple(change.key for change in found)
    revision = Revision(identity, number, now, values, changes, None if found else "", unreported)
    return replace(
        state,
        markers=values,
        identity=identity,
        revision=number,
        revision_identity=identity,
        unrecorded=(*state.unrecorded, revision)[-MAX_UNRECORDED:],
    )


def _link_revisions(state: State, notice: Notice | None = None) -> State:
    """Link a delivered notice to the revisions that it reports. Those still held go on waiting."""
    reported = {change.key for change in notice.changes} if notice else set()
    held = {change.key for change in state.held} - reported

    def linked(revision: Revision) -> Revision:
        if not revision.awaits_notice or (notice and revision.number > notice.revision):
            return revision
        refs = (revision.source_ref or "").splitlines()
        if notice and reported.intersection(revision.unreported):
            refs.append(notice.source_ref)
        unreported = tuple(key for key in revision.unreported if key in held)
        return replace(revision, source_ref="\n".join(refs), unreported=unreported)

    return replace(state, unrecorded=tuple(map(linked, state.unrecorded)))
