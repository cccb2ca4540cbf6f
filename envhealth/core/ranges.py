"""Ranges: the bands between which a marker usually moves, learned from its last 8 days."""

from collections.abc import Collection

from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.inputs import MarkerCheck
from envhealth.core.marker import Marker
from envhealth.core.state import Range, RangeStats, Step

HISTORY = 8 * 86400


def learn_range(check: MarkerCheck) -> MarkerCheck:
    """Stage: drop a step within the usual range, or make it announce that range."""
    marker, now = check.marker, check.now
    if not (marker.learn_range and marker.bands):
        return check.storing(range_stats=None)
    stats = _without_expired(check.marker_state.range_stats or RangeStats(), marker, now)
    if not is_ordinary(marker, check.value):
        return check.storing(range_stats=stats)

    # 1. Add this band to the range.
    bands, band, step = marker.bands, str(check.value), check.step
    usual = _ends(marker, stats.last_seen)
    stats = replace(stats, last_seen=stats.last_seen | {band: now})
    ends = _ends(marker, stats.last_seen)

    # 2. Drop a move within a reported range. Report the range when it widens, or when the marker
    # first goes back to a worse band that it has been in before.
    if ends is None:
        stats = replace(stats, reported=False)
    elif step and is_routine(marker, step) and not _changes_level(check):
        was_seen = usual is not None and bands.holds(usual, band)
        if was_seen and stats.reported:
            step = None
        elif stats.reported or (was_seen and bands.trend(step.before, band) > 0):
            stats = replace(stats, reported=True)
            step = replace(step, severity="info", event="range")

    if step and stats.reported:
        step = replace(step, range=ends)
    is_unremarkable = check.is_unremarkable or (check.step is not None and step is None)
    return replace(check.storing(range_stats=stats), step=step, is_unremarkable=is_unremarkable)


def range_of(marker: Marker, stats: RangeStats | None) -> Range | None:
    """The marker's (lowest, highest) band, once a notice has announced its range."""
    return _ends(marker, stats.last_seen) if stats and stats.reported else None


def is_ordinary(marker: Marker, value: Value) -> bool:
    """Whether the value is a band with the level `ok`. Only those can be part of a range."""
    return marker.bands is not None and value in marker.bands and marker.level_of(value) == "ok"


def is_routine(marker: Marker, step: Step) -> bool:
    """Whether this is a move among the ordinary bands of a marker that learns its range."""
    among = is_ordinary(marker, step.before) and is_ordinary(marker, step.after)
    return marker.learn_range and among and step.severity != "critical"


def _ends(marker: Marker, last_seen: Collection[str]) -> Range | None:
    """The (lowest, highest) of these bands. None if there is only one, or a bad one between."""
    between = marker.bands.spanning(last_seen) if marker.bands else []
    if len(between) < 2 or any(marker.level_of(band) != "ok" for band in between):
        return None
    return between[0], between[-1]


def _changes_level(check: MarkerCheck) -> bool:
    """Whether it begins or stops growing, which is news within a range too."""
    return (check.previous.condition is None) != (check.marker_state.condition is None)


def _without_expired(stats: RangeStats, marker: Marker, now: int) -> RangeStats:
    """Drop bands that are old or no longer exist. If the clock was set back, move times to now."""
    last_seen = {
        band: min(at, now)
        for band, at in stats.last_seen.items()
        if now - at <= HISTORY and is_ordinary(marker, band)
    }
    return RangeStats(last_seen, stats.reported and len(last_seen) > 1)
