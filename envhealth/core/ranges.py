"""Ranges: the bands between which a marker usually moves, learned from its last 8 days."""

from collections.abc import Collection

from msgspec.structs import replace

from envhealth.core.bands import Bands
from envhealth.core.inputs import Case
from envhealth.core.marker import Marker
from envhealth.core.state import Habit, Range, Step, Track, Value

MEMORY = 8 * 86400
HOUR = 3600
MAX_BANDS = 32


def learn(case: Case) -> Case:
    """The stage that keeps quiet about moves within the range, and speaks of an unusual hour."""
    marker, now = case.marker, case.now
    if not (marker.learn_range and marker.bands):
        return replace(case, track=replace(case.track, habit=None))
    habit = _aged(case.track.habit or Habit(), marker, now)
    if not is_ordinary(marker, case.value):
        return replace(case, track=replace(case.track, habit=replace(habit, climb={})))

    bands, band, step = marker.bands, str(case.value), case.step
    usual = _ends(marker, habit.seen)
    habit = replace(habit, seen=_noted(habit.seen, band, now, bands))
    ends = _ends(marker, habit.seen)
    if ends is None:
        habit = replace(habit, ranged=False, strayed=None)
    elif step and is_routine(marker, step) and usual and bands.holds(usual, band):
        if habit.ranged:
            step = None
        elif bands.trend(step.before, band) > 0:
            habit, step = replace(habit, ranged=True), replace(step, severity="info", kind="range")
    elif step and is_routine(marker, step) and habit.ranged:
        step = replace(step, severity="info", kind="range")

    habit, unusual = _watch_hours(habit, case, bands)
    if unusual and (step is None or is_routine(marker, step)):
        step = unusual
    if step and habit.ranged:
        step = replace(step, range=ends)
    track = replace(case.track, habit=habit)
    return replace(
        case, track=track, step=step, within_range=case.step is not None and step is None
    )


def of(marker: Marker, track: Track) -> Range | None:
    """The labels of the range's end bands, the lower first, once the marker has one."""
    return _ends(marker, track.habit.seen) if track.habit and track.habit.ranged else None


def is_ordinary(marker: Marker, value: Value) -> bool:
    """Whether a range may hold this value."""
    return marker.bands is not None and value in marker.bands and marker.level_of(value) == "ok"


def is_routine(marker: Marker, step: Step) -> bool:
    """Whether this is a move among the ordinary bands of a marker that learns its range."""
    among = is_ordinary(marker, step.before) and is_ordinary(marker, step.after)
    return marker.learn_range and among and step.severity != "critical"


def _watch_hours(habit: Habit, case: Case, bands: Bands) -> tuple[Habit, Step | None]:
    """Find a full hour that is worse than any hour remembered, or the return from one."""
    band, now = str(case.value), case.now
    climb = {b: at for b, at in habit.climb.items() if bands.trend(b, band) > 0}
    climb[band] = min((at for b, at in habit.climb.items() if b not in climb), default=now)
    floor = bands.worst(b for b, at in climb.items() if now - at >= HOUR)
    record = bands.worst(habit.stayed)
    if floor is not None:
        climb = {b: at for b, at in climb.items() if bands.trend(floor, b) >= 0}
        habit = replace(habit, stayed=_noted(habit.stayed, floor, now, bands))
    habit = replace(habit, climb=climb)

    if habit.ranged and floor and record and bands.trend(record, floor) > 0:
        step = replace(case.to_step(case.marker.severity_of(record, floor)), kind="stayed")
        return replace(habit, strayed=habit.strayed or record), step
    # More than halfway back counts: after a leak, memory seldom lands on the very same band.
    if habit.strayed and bands.trend(habit.strayed, band) < bands.trend(band, record):
        return replace(habit, strayed=None), replace(case.to_step("info"), kind="returned")
    return habit, None


def _ends(marker: Marker, seen: Collection[str]) -> Range | None:
    """None unless they span two bands or more, all of them ordinary."""
    between = marker.bands.spanning(seen) if marker.bands else []
    if len(between) < 2 or any(marker.level_of(band) != "ok" for band in between):
        return None
    return between[0], between[-1]


def _aged(habit: Habit, marker: Marker, now: int) -> Habit:
    """Forget old bands, and those that the marker no longer has. Undo a clock step back."""

    def recent(times: dict[str, int]) -> dict[str, int]:
        kept = (b for b, at in times.items() if now - at <= MEMORY and is_ordinary(marker, b))
        return {band: min(times[band], now) for band in kept}

    seen, stayed, climb = map(recent, (habit.seen, habit.stayed, habit.climb))
    ranged = habit.ranged and len(seen) > 1
    return Habit(seen, stayed, climb, ranged, habit.strayed if ranged else None)


def _noted(times: dict[str, int], band: str, now: int, bands: Bands) -> dict[str, int]:
    """When there are too many, the oldest band that is not at either end goes."""
    times = times | {band: now}
    if len(times) > MAX_BANDS:
        inner = sorted(times, key=lambda other: bands.rise(band, other))[1:-1]
        del times[min(inner, key=times.__getitem__)]
    return times
