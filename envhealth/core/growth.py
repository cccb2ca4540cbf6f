"""Whether a marker is growing, as memory does when it leaks.

It looks at each hour's lowest reading, because a peak comes and goes but a leak raises the floor.
A marker is growing if that has risen steadily for three hours, 18 hours or three days, to a quarter
of a band above the earlier lows of the last 8 days. That ends when it is halfway back, or has set
no new high for 24 hours. Readings are given so that higher is worse.
"""

from itertools import pairwise

from msgspec.structs import replace

from envhealth.core.state import Trend

HOUR = 3600
HOURS_KEPT = 8 * 24
FIRST_DAY = 24
PERIODS = (1, 6, 24)  # hours
STEADY = 0.3  # each of three rises must be at least this share of their mean
STALLED_AFTER = 24 * HOUR


def update(trend: Trend, now: int, reading: float, band_width: float) -> Trend:
    """Add a reading. The marker is growing while the result has a `base`."""
    is_new_hour = now // HOUR != trend.hour
    trend = _with_reading(trend, now // HOUR, reading)
    if (base := trend.base) is None:
        return _look_for_growth(trend, now, band_width) if is_new_hour else trend
    if is_new_hour and (low := trend.lows[-2]) is not None and low > trend.peak:
        trend = replace(trend, peak=low, peak_at=now)
    is_halfway_back = reading <= (base + trend.peak) / 2
    if is_halfway_back or abs(now - trend.peak_at) >= STALLED_AFTER:
        return Trend(trend.hour, trend.lows, ended_at=now)
    return trend


def rate(trend: Trend) -> float:
    """By how much it has grown in an hour lately. 0 if it has paused."""
    span = 3 * trend.period
    known = [(n, low) for n, low in enumerate(trend.lows[-span - 2 : -1]) if low is not None]
    if len(known) < 2:
        return 0
    return max(0, known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0])


def _with_reading(trend: Trend, hour: int, reading: float) -> Trend:
    passed = hour - trend.hour
    if not trend.lows or abs(passed) > HOURS_KEPT:
        return Trend(hour, (reading,))
    if passed == 0:
        *earlier, low = trend.lows
        return replace(trend, lows=(*earlier, reading if low is None else min(low, reading)))
    # If the clock was set back, this simply begins the next hour.
    lows = (*trend.lows, *[None] * (passed - 1), reading)
    return replace(trend, hour=hour, lows=lows[-HOURS_KEPT:])


def _look_for_growth(trend: Trend, now: int, band_width: float) -> Trend:
    hours = trend.lows[:-1]
    for period in PERIODS:
        # The rises that an earlier growth was made of are not counted again.
        if len(hours) < max(FIRST_DAY, 4 * period) or abs(now - trend.ended_at) < 3 * period * HOUR:
            continue
        first = len(hours) - 4 * period
        parts = [hours[first + n * period : first + (n + 1) * period] for n in range(4)]
        lows = [min(known) for part in parts if (known := [x for x in part if x is not None])]
        if len(lows) < 4:
            continue
        rises = [later - earlier for earlier, later in pairwise(lows)]
        highest_before = max(x for x in (*hours[:first], lows[0]) if x is not None)
        is_steady = min(rises) >= STEADY * sum(rises) / 3
        is_still_up = (trend.lows[-1] or 0) > (lows[0] + lows[-1]) / 2
        if is_steady and is_still_up and lows[-1] >= highest_before + band_width / 4:
            return replace(trend, base=lows[0], peak=lows[-1], peak_at=now, period=period)
    return trend
