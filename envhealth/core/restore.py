"""After a store is restored or lost, the inbox's last words become what the tick compares with.

It does not matter which of the two is behind. Whatever differs from the present is then told.
"""

import hashlib
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.conditions import FAILING_FOR
from envhealth.core.marker import Marker
from envhealth.core.state import UNKNOWN, Flap, Habit, State, Step, Track, Value


class Account(Struct, frozen=True):
    """What the database says has been told. It has `words` only if that is not what we think."""

    source_ref: str
    words: dict[str, Step] = {}
    told: frozenset[tuple[str, int, Value]] = frozenset()  # the key, time and value of each step


def adopt(state: State, account: Account, markers: Mapping[str, Marker], now: int) -> State:
    """A change that is still to be told keeps its story, which will end in the present anyway."""
    held = tuple(
        change
        for change in state.held
        if (change.key, change.steps[-1].at, change.steps[-1].after) not in account.told
    )
    waiting = {change.key for change in held}
    known = markers.keys() | state.markers.keys()
    words = {key: w for key, w in account.words.items() if key in known and key not in waiting}
    flaps = {key: f for key, f in state.flaps.items() if not (key in words and f.unstable)}
    # The same change may have been told from this state before; its reference must be new.
    identity = hashlib.sha256(f"{state.identity}{account.source_ref}".encode()).hexdigest()[:32]
    return replace(
        state,
        identity=identity,
        held=held,
        markers=state.markers | {key: word.after for key, word in words.items()},
        since=state.since | {k: w.at for k, w in words.items() if _is_other(state, k, w)},
        tracks=state.tracks | {k: _track(state, markers[k], w, now) for k, w in words.items()},
        flaps=flaps | {k: _flap(w) for k, w in words.items() if w.note == "unstable"},
        alarms={k: w.origin for k, w in words.items() if _is_alarm(markers[k], w)} | state.alarms,
    )


def _is_other(state: State, key: str, word: Step) -> bool:
    return key not in state.since or state.markers.get(key) != word.after


def _flap(word: Step) -> Flap:
    return Flap(((word.at, word.severity),), unstable=True)


def _is_alarm(marker: Marker, word: Step) -> bool:
    """Whether the word was pushed, and tells of trouble that had not ended."""
    if word.severity == "info":
        return False
    if word.note == "unstable" or word.kind in ("failing", "stayed"):
        return True
    worsened = not word.range and marker.severity_of(word.origin, word.after) != "info"
    return worsened or marker.level_of(word.after) != "ok"


def _track(state: State, marker: Marker, word: Step, now: int) -> Track:
    track = state.track(marker.key)
    habit = replace(track.habit or Habit(), climb={}, ranged=word.range is not None)
    if word.range:
        habit = replace(habit, seen=dict.fromkeys(word.range, now))
    if word.kind == "stayed" and word.range and not habit.strayed:
        best = min(word.range, key=lambda end: marker.trend(word.after, end))
        habit = replace(habit, stayed={str(word.after): word.at}, strayed=best)
    if word.kind == "returned":
        habit = replace(habit, strayed=None)
    failing = word.kind == "failing"
    return replace(
        track,
        known=word.origin if word.after in (UNKNOWN, marker.failed) else None,
        failing_since=max(0, word.at - FAILING_FOR) if failing else track.failing_since,
        overdue=failing,
        habit=habit,
    )
