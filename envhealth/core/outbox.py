"""Which changes are pushed, and for how long a push is retried."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from envhealth.core.marker import Marker
from envhealth.core.state import Change, Push, State

RETRY_FOR = 6 * 3600
MAX_PUSHES = 20


def enqueue(state: State, news: Iterable[Change], markers: Mapping[str, Marker], now: int) -> State:
    """Queue the changes of severity warning or worse, and the recoveries from them."""
    alarms = {key: value for key, value in state.alarms.items() if key in markers}
    due = []
    for change in news:
        step = change.steps[-1]
        if step.severity != "info":
            alarms.setdefault(change.key, step.before)
        elif change.key not in alarms:
            continue
        elif markers[change.key].severity_of(alarms[change.key], step.after) == "info" or (
            step.after == alarms[change.key]
        ):
            del alarms[change.key]
        due.append(change)
    outbox = [replace(p, at=min(p.at, now)) for p in state.outbox if now - p.at <= RETRY_FOR]
    if due:
        outbox.append(Push(now, tuple(due)))
    return replace(state, alarms=alarms, outbox=tuple(outbox[-MAX_PUSHES:]))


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
