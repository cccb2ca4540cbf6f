"""The decision: from the stored state and the present readings, what to store and what to tell."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import outbox, revisions, stages
from envhealth.core.case import Case, Muting
from envhealth.core.changes import join
from envhealth.core.marker import Marker
from envhealth.core.reading import Reading
from envhealth.core.state import Change, Notice, Push, State, Value

Action = Literal["baseline_init", "quiet", "held", "deduped", "notified", "busy"]


class Present(Struct, frozen=True, kw_only=True):
    """All that a decision takes from outside."""

    now: int
    identity: str  # a fresh random name, for the new state if it needs one
    markers: Mapping[str, Marker]
    readings: Mapping[str, Reading]
    inbox_down: bool = False
    dev: bool = False
    ignored: Collection[str] = ()
    pushes: bool = False

    def muting(self, key: str) -> Muting:
        if key in self.ignored:
            return "ignored"
        return "dev" if self.dev and self.markers[key].quiet_in_dev else ""


class Decision(Struct, frozen=True):
    """`news` is what this tick has found, and `push` what it has added to the outbox.

    `notice` is pending in `state`: it is to be saved, then delivered.
    """

    action: Action
    state: State
    news: tuple[Change, ...] = ()
    notice: Notice | None = None
    push: Push | None = None


def begin(old: State, present: Present) -> Decision:
    """Adopt the present without telling anyone. The history and what was pushed are kept."""
    state, _ = _follow(State(markers={}), present)
    values = state.markers
    kept = revisions.link(old, old.revision)
    state = replace(
        state,
        markers=old.markers,
        revision=old.revision,
        unrecorded=kept.unrecorded,
        flaps={},
        alarms=old.alarms,
        outbox=old.outbox,
    )
    state = revisions.add(state, values, present.now, present.identity, awaits_notice=False)
    state, push = _queue_push(old, state, (), present)
    return Decision("baseline_init", state, push=push)


def decide(old: State, present: Present) -> Decision:
    state, news = _follow(old, present)
    if news or state.markers != old.markers or not old.revision_identity:
        unrevised = replace(state, markers=old.markers)
        state = revisions.add(
            unrevised, state.markers, present.now, present.identity, awaits_notice=bool(news)
        )
    held = tuple(change for change in join(old.held, news) if change.key not in present.ignored)
    state, push = _queue_push(old, replace(state, held=held), news, present)

    if not held and not old.pending:
        return Decision("quiet", revisions.link(state, state.revision), push=push)
    if old.pending or present.inbox_down:
        return Decision("held", state, news, push=push)
    notice = Notice(_source_ref(held, state.markers, old), held, state.revision)
    state = replace(state, identity=present.identity, held=(), pending=notice)
    return Decision("notified", state, news, notice, push)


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
    return replace(revisions.link(state, notice.revision, notice.source_ref), pending=None)


def _follow(old: State, present: Present) -> tuple[State, tuple[Change, ...]]:
    """Take every marker through the stages."""
    cases = {key: stages.run(_case(old, present, key)) for key in present.readings}
    since = {key: c.since if c.value == c.before else c.now for key, c in cases.items()}
    state = replace(
        old,
        markers={key: case.value for key, case in cases.items()},
        since={key: at for key, at in since.items() if at is not None},
        tracks={key: case.track for key, case in cases.items()},
        flaps={key: case.flap for key, case in cases.items() if case.flap},
    )
    return state, join(Change(key, (case.step,)) for key, case in cases.items() if case.step)


def _case(old: State, present: Present, key: str) -> Case:
    marker, reading = present.markers[key], present.readings[key]
    return Case(
        marker=marker,
        now=present.now,
        reading=reading,
        value=marker.failed if reading.fault else marker.value(reading.raw, old.known(key)),
        before=old.markers.get(key),
        known=old.known(key),
        since=old.since.get(key),
        was=old.track(key),
        muting=present.muting(key),
        track=old.track(key),
        flap=old.flaps.get(key),
    )


def _queue_push(
    old: State, state: State, news: tuple[Change, ...], present: Present
) -> tuple[State, Push | None]:
    if not present.pushes:
        return replace(state, alarms={}, outbox=()), None
    return outbox.enqueue(old, state, news, present.markers, present.now)


def _source_ref(changes: tuple[Change, ...], values: dict[str, Value], old: State) -> str:
    basis = json.dumps([old.identity, old.markers, values], sort_keys=True)
    fingerprint = hashlib.sha256(basis.encode()).hexdigest()[:16]
    return f"env-health:{','.join(change.key for change in changes)}:{fingerprint}"
