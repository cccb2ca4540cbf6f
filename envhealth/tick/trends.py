"""Trouble that shows only beside earlier readings: growth, and a volume that has gone."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import growth
from envhealth.core.marker import MAX_CAUSE, NOT_MEASURED, Marker, Reading
from envhealth.core.state import UNMOUNTED, Trend
from envhealth.core.text import one_line, shorten
from envhealth.markers.builtin import MEMORY_LIMIT, RSS
from envhealth.words import causes, states

FORECAST_WITHIN = 2 * 86400

Mount = tuple[str, str]  # the path in DISKS, and where its volume is mounted
Readings = dict[str, Reading]


def of_growth(
    earlier: Mapping[str, Trend], readings: Readings, markers: Mapping[str, Marker], now: int
) -> tuple[dict[str, Trend], Readings]:
    """Return the new trends, and the readings with a warning for each marker that is growing."""
    trends, readings = {}, dict(readings)
    for key, reading in readings.items():
        if not (bands := markers[key].bands) or not markers[key].may_grow:
            continue
        trend = earlier.get(key, Trend())
        if isinstance(number := reading.value, int | float):
            short = round(number) if abs(number) > 1e6 else float(f"{number:.6g}")  # it is stored
            trend = growth.update(trend, now, short * bands.direction, bands.width_at(number))
        trends[key] = trend
        if trend.base is not None and isinstance(number, int | float):
            cause = _growth_cause(markers[key], growth.rate(trend), readings, now)
            readings[key] = replace(reading, level="warning", detail=cause)
    return trends, readings


def _growth_cause(marker: Marker, rate: float, readings: Readings, now: int) -> str:
    limit, full_at = readings.get(MEMORY_LIMIT.key, NOT_MEASURED), None
    if marker.key == RSS and rate and limit.room:
        seconds = limit.room / rate * growth.HOUR
        full_at = now + round(seconds) if seconds <= FORECAST_WITHIN else None
    amount = states.reading(marker, round(rate) if rate > 100 else round(rate, 3)) if rate else ""
    cause = causes.of_growth(amount, readings[marker.key].place, full_at)
    return shorten(one_line(cause), MAX_CAUSE)


def of_mounts(
    earlier: Mapping[str, Mount], readings: Readings
) -> tuple[dict[str, Mount], Readings]:
    """When a volume is unmounted, its folder remains, and reads as the volume that holds that."""
    mounts, readings = {}, dict(readings)
    for key, reading in readings.items():
        if not key.endswith(".disk_use"):
            continue
        path, was = conf.disks.get(key.removesuffix(".disk_use")), earlier.get(key)
        if was and was[0] == str(path):
            mounts[key] = was
        if key in mounts and reading.place and Path(reading.place) in Path(mounts[key][1]).parents:
            readings[key] = Reading(UNMOUNTED, causes.of_disk(mounts[key][1]))
        elif reading.place:
            mounts[key] = str(path), reading.place
    return mounts, readings
