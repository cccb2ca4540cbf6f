"""Which changes are pushed, and for how long a push is retried."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from envhealth.core import conditions
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Change, Push, State, Step

RETRY_FOR = 6 * 3600
MAX_PUSHES = 20


def enqueue(
    old: State, state: State, news: Iterable[Change], markers: Mapping[str, Marker], now: int
) -> tuple[State, Push | None]:
    """Queue the changes of severity warning or worse, and each step of the way back."""
    changes = {change.key: change for change in news}
    due = {key: change for key, change in changes.items() if change.steps[-1].severity != "info"}
    alarms = {key: change.steps[0].origin for key, change in due.items()} | state.alarms
    for key in state.alarms.keys() & state.markers.keys() - due.keys() - set(state.unstable):
        if conditions.standing(state, markers[key], alarms[key]) == "info":
            del alarms[key]
            due[key] = changes.get(key) or _unannounced_recovery(old, state, key, now)
        elif key in changes and _improves(markers[key], changes[key].steps[-1]):
            due[key] = changes[key]

    push = Push(now, tuple(due[key] for key in sorted(due))) if due else None
    waiting = [replace(p, at=min(p.at, now)) for p in state.outbox if now - p.at <= RETRY_FOR]
    waiting += [push] if push else []
    return replace(state, alarms=alarms, outbox=tuple(waiting[-MAX_PUSHES:])), push


def owed(state: State, target: str) -> list[Push]:
    return [push for push in state.outbox if target not in push.sent_to]


def acknowledge(state: State, sent: Mapping[str, Collection[Push]]) -> State:
    """`sent` has every configured target, with the pushes that it has just taken."""
    outbox = []
    for push in state.outbox:
        done = {*push.sent_to, *(target for target, pushes in sent.items() if push in pushes)}
        if not done.issuperset(sent):
            outbox.append(replace(push, sent_to=tuple(sorted(done))))
    return replace(state, outbox=tuple(outbox))


def _improves(marker: Marker, step: Step) -> bool:
    moved = step.after not in (step.origin, UNKNOWN, marker.failed)
    return moved and marker.trend(step.origin, step.after) <= 0


def _unannounced_recovery(old: State, state: State, key: str, now: int) -> Change:
    """For an alarm that has ended without a change to tell, as at a reset."""
    step = Step(now, old.markers.get(key, UNKNOWN), state.markers[key], "info")
    return Change(key, (replace(step, reading=state.track(key).reading),))
