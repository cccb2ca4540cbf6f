"""The decision: from the stored state and the present readings, what to store and what to tell."""

import hashlib
import json
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions, outbox, restore, stages
from envhealth.core.inputs import Present
from envhealth.core.marker import Marker
from envhealth.core.restore import Account
from envhealth.core.state import (
    Change,
    Changes,
    Notice,
    Push,
    Revision,
    State,
    Step,
    Value,
    join_changes,
    worst,
)

Action = Literal["baseline_init", "quiet", "held", "deduped", "notified", "busy"]

MAX_UNRECORDED = 100


class Decision(Struct, frozen=True):
    """`news` is what this tick has found, and `push` what it has added to the outbox.

    `notice` is pending in `state`: it is to be saved, then delivered.
    """

    action: Action
    state: State
    news: Changes = ()
    notice: Notice | None = None
    push: Push | None = None


def begin(old: State | None, present: Present) -> Decision:
    """Adopt the present without telling anyone. A reset keeps the history and what was pushed."""
    past = old or State(markers={})
    # A forecast cannot be made anew at once, so it is carried over.
    forecasts = {key: v for key, v in past.markers.items() if present.markers[key].forecast}
    seed = State(markers=forecasts, tracks={key: past.track(key) for key in forecasts})
    state, _, _ = stages.follow(seed, present)
    values = state.markers
    state = replace(
        state,
        markers=past.markers,
        flaps={},
        revision=past.revision,
        unrecorded=_link_revisions(past, past.revision).unrecorded,
        last_told=None if old else "",
        alarms=past.alarms,
        outbox=past.outbox,
    )
    state = _add_revision(state, values, present.now, present.identity, awaits_notice=False)
    state, push = outbox.enqueue(past, state, (), present)
    return Decision("baseline_init", state, push=push)


def decide(old: State, present: Present, account: Account | None = None) -> Decision:
    """`account` is None if the inbox could not be read."""
    if account is None:
        return _decide(old, old, present)
    old = replace(old, last_told=account.source_ref)
    plan = _decide(old, old, present)
    is_retry = plan.notice is not None and plan.notice.source_ref == account.source_ref
    if is_retry or not account.words:
        return plan
    return _decide(old, restore.adopt(old, account, present.markers, present.now), present)


def conclude(plan: Decision, created: int | None, recipients: int) -> Decision:
    """The step after delivery. `created` counts the new rows, and is None if the write failed."""
    if created is None:
        return replace(plan, action="held")
    state = resolve(plan.state, delivered=True)
    if created == recipients:
        return replace(plan, state=state)
    # A retry: the first try has pushed and signalled.
    state = replace(state, outbox=tuple(push for push in state.outbox if push != plan.push))
    return Decision("notified" if created else "deduped", state, notice=plan.notice)


def resolve(state: State, *, delivered: bool) -> State:
    """Drop the pending notice if the inbox has it, and hold its changes if not."""
    if (notice := state.pending) is None:
        return state
    if not delivered:
        return replace(state, pending=None, held=join_changes(notice.changes, state.held))
    state = _link_revisions(state, notice.revision, notice.source_ref)
    return replace(state, pending=None, last_told=notice.source_ref)


def _decide(stored: State, old: State, present: Present) -> Decision:
    """`old` is what to compare with. It differs from `stored` only after a restore."""
    state, found, is_history = stages.follow(old, present)
    if is_history or not old.revision_identity:
        values, state = state.markers, replace(state, markers=old.markers)
        state = _add_revision(
            state, values, present.now, present.identity, awaits_notice=bool(found)
        )
    # A change that only the inbox had forgotten has been pushed and signalled already.
    unmoved = dict(stored.markers.items() & state.markers.items())
    retold = {key for key, value in unmoved.items() if old.markers[key] != value}
    news = tuple(change for change in found if change.key not in retold)
    due, waiting, stories = _route(old, state, found, present)
    to_push = {c.key: c for c in news if not c.silenced} | {c.key: c for c in stories}
    state, push = outbox.enqueue(old, state, to_push.values(), present)

    if not due and not waiting and not old.pending:
        state = _link_revisions(replace(state, held=()), state.revision)
        return Decision("quiet", state, push=push)
    if not due or old.pending or present.inbox_down:
        return Decision("held", replace(state, held=join_changes(due, waiting)), news, push=push)
    notice = Notice(_source_ref(due, state.markers, old), due, state.revision)
    state = replace(state, identity=present.identity, held=waiting, pending=notice)
    return Decision("notified", state, news, notice, push)


def _source_ref(changes: Changes, values: dict[str, Value], old: State) -> str:
    basis = json.dumps([old.identity, old.markers, values], sort_keys=True)
    fingerprint = hashlib.sha256(basis.encode()).hexdigest()[:16]
    return f"env-health:{','.join(change.key for change in changes)}:{fingerprint}"


class _Routes(NamedTuple):
    due: Changes  # in the inbox, as soon as it can be written
    waiting: Changes  # for a silence to end
    stories: Changes  # those of `due` whose silence has just ended


def _route(old: State, state: State, found: Changes, present: Present) -> _Routes:
    due, waiting, stories = [], [], []
    for change in join_changes(old.held, _catch_up(old, state, found, present.now), found):
        if change.key in present.ignored:
            continue
        if change.silenced and present.is_silenced(change.key):
            waiting.append(change)
        elif change.silenced:
            stories.append(_after_silence(change, state, present.markers[change.key]))
        else:
            due.append(change)
    return _Routes(join_changes(due, stories), tuple(waiting), tuple(stories))


def _catch_up(old: State, state: State, found: Changes, now: int) -> Changes:
    """A held change must end in the present, even if damping has swallowed the way there."""
    last = {c.key: c.steps[-1] for c in old.held if c.key in state.unstable}
    return tuple(
        Change(key, (Step(now, last[key].after, state.markers[key], "info", "unstable"),))
        for key in last.keys() - {change.key for change in found}
        if last[key].after != state.markers[key]
    )


def _after_silence(change: Change, state: State, marker: Marker) -> Change:
    """The change after its silence: as severe as what still stands, and no more."""
    origin = next((s for s in change.steps if s.silenced), change.steps[0]).origin
    *earlier, last = (replace(s, severity="info") if s.silenced else s for s in change.steps)
    severity = worst([last.severity, conditions.standing(state, marker, origin)])
    return Change(change.key, (*earlier, replace(last, severity=severity)), change.omitted)


def _add_revision(
    state: State, values: dict[str, Value], now: int, identity: str, *, awaits_notice: bool
) -> State:
    """Make `values` the baseline, as its next revision."""
    was = state.markers
    moved = {key: (was.get(key), values.get(key)) for key in was | values} if was else {}
    changes = {key: pair for key, pair in moved.items() if pair[0] != pair[1]}
    number = state.revision + 1
    revision = Revision(identity, number, now, values, changes, None if awaits_notice else "")
    return replace(
        state,
        markers=values,
        identity=identity,
        revision=number,
        revision_identity=identity,
        unrecorded=(*state.unrecorded, revision)[-MAX_UNRECORDED:],
    )


def _link_revisions(state: State, up_to: int, source_ref: str = "") -> State:
    """Link the revisions that await a notice to `source_ref`. An empty one means no notice."""
    unrecorded = tuple(
        replace(revision, source_ref=source_ref)
        if revision.source_ref is None and revision.number <= up_to
        else revision
        for revision in state.unrecorded
    )
    return replace(state, unrecorded=unrecorded)
