"""Which changes are pushed, and for how long a push is retried."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from envhealth.core import conditions
from envhealth.core.inputs import TickInput
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Change, Push, State, Step

RETRY_FOR = 6 * 3600
MAX_PUSHES = 20
FIRST_PAUSE = 4 * 60
LONGEST_PAUSE = 4 * 3600

# For each target, the pushes that it has taken (True), or that may have reached only some of its
# recipients (False).
Receipts = Mapping[str, Iterable[tuple[Push, bool]]]


def enqueue(
    old: State, state: State, news: Iterable[Change], inputs: TickInput
) -> tuple[State, Push | None]:
    """Queue the changes of severity warning or worse, and each step of the way back."""
    if not inputs.pushes:
        return replace(state, alarms={}, outbox=()), None
    changes = {change.key: change for change in news}
    due = {key: change for key, change in changes.items() if change.steps[-1].severity != "info"}
    alarms = {key: change.steps[0].origin for key, change in due.items()} | state.alarms
    for key in state.alarms.keys() - due.keys():
        if not _can_recover(state, key, inputs):
            continue
        marker = inputs.markers[key]
        if (
            key not in state.markers
            or conditions.remaining_severity(state, marker, alarms[key]) == "info"
        ):
            del alarms[key]
            due[key] = changes.get(key) or _unannounced_recovery(old, state, key, inputs.now)
        elif key in changes and _improves(marker, changes[key].steps[-1]):
            due[key] = changes[key]

    push = Push(inputs.now, tuple(due[key] for key in sorted(due))) if due else None
    waiting = [replace(earlier, at=min(earlier.at, inputs.now)) for earlier in state.outbox]
    state = replace(state, alarms=alarms, outbox=(*waiting, push) if push else tuple(waiting))
    return _expire(state, inputs.now), push


def owed(state: State, target: str, now: int) -> list[Push]:
    """A push that some recipients may have is repeated ever more rarely, and not once outdated."""

    def is_due(push: Push) -> bool:
        if target not in push.tries:
            return True
        count, last = push.tries[target]
        pause = min(LONGEST_PAUSE, FIRST_PAUSE * 4 ** min(count - 1, 9))
        return abs(now - last) >= pause and bool(_last_word_on(state, push))

    return [push for push in state.outbox if target not in push.sent_to and is_due(push)]


def acknowledge(state: State, receipts: Receipts, now: int) -> State:
    """`receipts` has every configured target."""
    outbox = []
    for push in state.outbox:
        outcomes = {t: taken for t, sent in receipts.items() for p, taken in sent if p == push}
        done = {*push.sent_to, *(target for target, taken in outcomes.items() if taken)}
        tries = push.tries | {
            t: (push.tries.get(t, (0, 0))[0] + 1, now) for t in outcomes.keys() - done
        }
        # A repeat must not follow what has replaced it, or go on once the trouble is over.
        keys = _last_word_on(state, push)
        if not keys or (now - push.at > RETRY_FOR and not keys & state.alarms.keys()):
            done |= tries.keys()
        if not done.issuperset(receipts):
            outbox.append(replace(push, sent_to=tuple(sorted(done)), tries=tries))
    return replace(state, outbox=tuple(outbox))


def _can_recover(state: State, key: str, inputs: TickInput) -> bool:
    """No recovery is pushed while a marker is unreadable, unstable, silenced or ignored."""
    is_muted = inputs.is_silenced(key) or key in inputs.ignored
    return not (is_muted or key in state.unstable or state.marker_state(key).known is not None)


def _expire(state: State, now: int) -> State:
    """Keep the latest pushes for some hours, and the last word on each marker until it is sent."""
    recent = [push for push in state.outbox[-MAX_PUSHES:] if now - push.at <= RETRY_FOR]
    kept = (push for push in state.outbox if push in recent or _last_word_on(state, push))
    return replace(state, outbox=tuple(kept))


def _last_word_on(state: State, push: Push) -> set[str]:
    """The markers of which no later push speaks."""
    later = state.outbox[state.outbox.index(push) + 1 :]
    return {c.key for c in push.changes} - {c.key for other in later for c in other.changes}


def _improves(marker: Marker, step: Step) -> bool:
    return step.after != step.origin and marker.trend(step.origin, step.after) <= 0


def _unannounced_recovery(old: State, state: State, key: str, now: int) -> Change:
    """For an alarm that has ended without a change to tell: at a reset, or as its marker goes."""
    step = Step(now, old.markers.get(key, UNKNOWN), state.known(key), "info")
    step = replace(step, reading=state.marker_state(key).reading)
    return Change(key, (step if key in state.markers else replace(step, kind="left"),))
