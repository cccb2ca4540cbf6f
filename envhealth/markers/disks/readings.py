"""What a disk's readings show beside others: a small volume, one that has gone, one that fills."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.bands import GIB
from envhealth.core.marker import Marker
from envhealth.core.observation import NOT_MEASURED, Observation
from envhealth.core.state import DiskSamples, State
from envhealth.markers.disks import rules, sentences
from envhealth.markers.disks.markers import (
    FREE,
    HOME_OUTLOOK,
    HOME_USE,
    OUTLOOK,
    UNMOUNTED,
    USE,
    Space,
    share_in_use,
)

SMALL_VOLUME = 10 * GIB  # under this size, HOME is judged by its share in use


def small_volume(found: Mapping[str, Observation], marker: Marker) -> dict[str, Observation]:
    """The reading of `home.disk_use`, if it applies. `marker` is that of the free space."""
    space = found.get(FREE.key)
    if isinstance(space, Space) and 0 < space.capacity < SMALL_VOLUME and _has_our_levels(marker):
        return {HOME_USE.key: share_in_use(conf.home, space.free, space.capacity)}
    return {}


def on_small_volume(marker: Marker) -> Marker:
    """Where `home.disk_use` judges the volume, its free bytes have no level."""
    return dataclasses.replace(marker, level={}) if _has_our_levels(marker) else marker


def _has_our_levels(marker: Marker) -> bool:
    """A host that has set its own knows the size of its volume."""
    return (marker.bands, marker.level) == (FREE.bands, FREE.level)


def observe(
    state: State, found: Mapping[str, Observation], markers: Mapping[str, Marker], now: int
) -> tuple[State, dict[str, Observation]]:
    """Return the state with its mounts and samples up to date, and what those show."""
    mounts, unmounted = _check_mounts(state, found)
    found = {**found, **unmounted}
    samples, outlooks = {}, {}
    for name in ("", *conf.disks):
        key = f"{name}{OUTLOOK}" if name else HOME_OUTLOOK.key
        if key not in found or not markers[key].has_builtin_probe:
            continue
        samples[key] = state.observed.disks.get(key, DiskSamples())
        if found[key] == NOT_MEASURED:  # or else it was given
            was_filling = state.known(key) == "filling"
            samples[key], outlooks[key] = _outlook(name, found, samples[key], was_filling, now)
    observed = replace(state.observed, mounts=mounts, disks=samples)
    return replace(state, observed=observed), unmounted | outlooks


def _check_mounts(
    state: State, found: Mapping[str, Observation]
) -> tuple[dict[str, tuple[str, str]], dict[str, Observation]]:
    """When a volume is unmounted, its folder remains, and reads as the volume that holds that."""
    mounts, unmounted = {}, {}
    for name, path in conf.disks.items():
        key = f"{name}{USE}"
        space, earlier = found.get(key), state.observed.mounts.get(key)
        if earlier and earlier[0] == str(path):
            mounts[key] = earlier
        if not isinstance(space, Space):
            continue
        if key in mounts and Path(space.mount) in Path(mounts[key][1]).parents:
            cause = sentences.of_place(mounts[key][1])
            unmounted[key] = Observation(UNMOUNTED, cause, lasting_cause="")
        else:
            mounts[key] = str(path), space.mount
    return mounts, unmounted


def _outlook(
    name: str, found: Mapping[str, Observation], samples: DiskSamples, is_filling: bool, now: int
) -> tuple[DiskSamples, Observation]:
    """While a disk cannot be read, its outlook stays."""
    disk = found.get(name + USE if name else FREE.key, NOT_MEASURED)
    place = sentences.of_place(conf.disks[name]) if name else disk.cause
    free: object = None
    capacity, speed = 0, None
    if isinstance(disk, Space):
        free, capacity = disk.free, disk.capacity
    elif not name:  # a reading that was given, or a host's own probe, is in bytes
        free = disk.value
    if isinstance(free, int | float):
        samples, is_filling, speed = rules.forecast(
            samples, now, free, capacity, filling=is_filling
        )
    if not is_filling:
        return samples, Observation("steady")
    if speed and isinstance(free, int | float):
        return samples, Observation("filling", *sentences.of_filling(free, speed, place))
    return samples, Observation("filling", place)
