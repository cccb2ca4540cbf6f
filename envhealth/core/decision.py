"""The decision: from the stored state and the present readings, what to store and what to tell."""

import hashlib
import json
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import outbox, restore, revisions, routing, stages
from envhealth.core.changes import Changes, join
from envhealth.core.inputs import Present
from envhealth.core.restore import Account
from envhealth.core.state import Notice, Push, State, Value

Action = Literal["baseline_init", "quiet", "held", "deduped", "notified", "busy"]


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
        unrecorded=revisions.link(past, past.revision).unrecorded,
        last_told=None if old else "",
        alarms=past.alarms,
        outbox=past.outbox,
    )
    state = revisions.add(state, values, present.now, present.identity, awaits_notice=False)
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
        return replace(state, pending=None, held=join(notice.changes, state.held))
    state = revisions.link(state, notice.revision, notice.source_ref)
    return replace(state, pending=None, last_told=notice.source_ref)


def _decide(stored: State, old: State, present: Present) -> Decision:
    """`old` is what to compare with. It differs from `stored` only after a restore."""
    state, found, is_history = stages.follow(old, present)
    if is_history or not old.revision_identity:
        values, state = state.markers, replace(state, markers=old.markers)
        state = revisions.add(
            state, values, present.now, present.identity, awaits_notice=bool(found)
        )
    # A change that only the inbox had forgotten has been pushed and signalled already.
    unmoved = dict(stored.markers.items() & state.markers.items())
    retold = {key for key, value in unmoved.items() if old.markers[key] != value}
    news = tuple(change for change in found if change.key not in retold)
    due, waiting, stories = routing.route(old, state, found, present)
    to_push = {c.key: c for c in news if not c.silenced} | {c.key: c for c in stories}
    state, push = outbox.enqueue(old, state, to_push.values(), present)

    if not due and not waiting and not old.pending:
        state = revisions.link(replace(state, held=()), state.revision)
        return Decision("quiet", state, push=push)
    if not due or old.pending or present.inbox_down:
        return Decision("held", replace(state, held=join(due, waiting)), news, push=push)
    notice = Notice(_source_ref(due, state.markers, old), due, state.revision)
    state = replace(state, identity=present.identity, held=waiting, pending=notice)
    return Decision("notified", state, news, notice, push)


def _source_ref(changes: Changes, values: dict[str, Value], old: State) -> str:
    basis = json.dumps([old.identity, old.markers, values], sort_keys=True)
    fingerprint = hashlib.sha256(basis.encode()).hexdigest()[:16]
    return f"env-health:{','.join(change.key for change in changes)}:{fingerprint}"
