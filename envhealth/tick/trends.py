"""Trouble that shows only beside earlier readings: growth, and a disk that fills or has gone.

Each `of_*` function takes what it stored at the last tick, and returns what to store now. It puts
what it finds into `readings`.
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import growth
from envhealth.core.marker import NOT_MEASURED, Marker, Reading, as_cause
from envhealth.core.state import UNMOUNTED, DiskSamples, State, Trend
from envhealth.markers.builtin import DISK_FREE, MEMORY_LIMIT, RSS
from envhealth.markers.disks import rules
from envhealth.words import causes, states
from envhealth.words.grammar import clauses

FORECAST_WITHIN = 2 * 86400

Mount = tuple[str, str]  # the path in DISKS, and where its volume is mounted


def of_growth(
    earlier: Mapping[str, Trend],
    readings: dict[str, Reading],
    markers: Mapping[str, Marker],
    now: int,
) -> dict[str, Trend]:
    """A marker that is growing gets a warning."""
    trends = {}
    for key, reading in readings.items():
        if not (bands := markers[key].bands) or not markers[key].may_grow:
            continue
        trend = earlier.get(key, Trend())
        if isinstance(number := reading.value, int | float):
            short = round(number) if abs(number) > 1e6 else float(f"{number:.6g}")  # it is stored
            trend = growth.update(trend, now, short * bands.direction, bands.width_at(number))
            if trend.base is not None:
                cause = _growth_cause(markers[key], growth.rate(trend), readings, now)
                readings[key] = replace(reading, level="warning", detail=cause)
        trends[key] = trend
    return trends


def _growth_cause(marker: Marker, rate: float, readings: dict[str, Reading], now: int) -> str:
    limit, full_at = readings.get(MEMORY_LIMIT.key, NOT_MEASURED), None
    if marker.key == RSS and rate and limit.room:
        seconds = limit.room / rate * growth.HOUR
        full_at = now + round(seconds) if seconds <= FORECAST_WITHIN else None
    amount = states.reading(marker, round(rate) if rate > 100 else round(rate, 3)) if rate else ""
    return as_cause(causes.of_growth(amount, readings[marker.key].place, full_at))


def of_mounts(earlier: Mapping[str, Mount], readings: dict[str, Reading]) -> dict[str, Mount]:
    """When a volume is unmounted, its folder remains, and reads as the volume that holds that."""
    mounts = {}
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
    return mounts


def of_outlooks(
    state: State, readings: dict[str, Reading], markers: Mapping[str, Marker], now: int
) -> dict[str, DiskSamples]:
    """While a disk cannot be read, its outlook stays."""
    found = {}
    for key in readings:
        name, _, kind = key.rpartition(".")
        if kind != "disk_outlook" or not markers[key].is_builtin:
            continue
        found[key] = samples = state.observed.disks.get(key, DiskSamples())
        if readings[key] != NOT_MEASURED:  # it was given
            continue
        disk = readings.get(f"{name}.disk_use" if name else DISK_FREE.key, NOT_MEASURED)
        free, place = disk.value, disk.detail
        if name:
            share = free if disk.capacity else None
            free = round(disk.capacity * (1 - share)) if isinstance(share, float) else None
            place = causes.of_disk(conf.disks.get(name))
        filling, pace = state.known(key) == "filling", ""
        if isinstance(free, int | float):
            found[key], filling, speed = rules.forecast(
                samples, now, free, disk.capacity, filling=filling
            )
            pace = causes.of_filling(free, speed) if speed else ""
        readings[key] = Reading("filling", clauses(pace, place)) if filling else Reading("steady")
    return found
