"""The markers of a disk: how much of it is in use, and its outlook."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import bands, outlook
from envhealth.core.fields import Value
from envhealth.core.marker import NOT_MEASURED, Forecast, Marker, Reading
from envhealth.core.state import UNMOUNTED, DiskSamples
from envhealth.infra.errors import EnvhealthError
from envhealth.markers import system
from envhealth.words import amounts, causes, phrases

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

SMALL_VOLUME = 10 * bands.GIB  # under this size, HOME is judged by its share in use
FREE_SPACE = _("Delete old logs, caches or backups, or enlarge the volume.")


def home_free() -> Reading:
    usage = psutil.disk_usage(str(system.nearest_folder()))
    detail = causes.of_disk(conf.home)
    return Reading(usage.free, detail, capacity=usage.used + usage.free)


def home_outlook(
    samples: DiskSamples, readings: Mapping[str, Reading], before: Value, now: int
) -> tuple[DiskSamples, Reading]:
    disk = readings.get("disk_free_band", NOT_MEASURED)
    return _outlook(samples, disk.value, disk.capacity, disk.detail, before, now)


def home_use(free: Reading) -> Reading | None:
    """The reading of `home.disk_use`, from that of `disk_free_band`. None on a large volume."""
    if not (isinstance(free.value, int) and 0 < free.capacity < SMALL_VOLUME):
        return None
    return _use(free.value, free.capacity, conf.home)


def use_marker(name: str, probe: Callable[[], object]) -> Marker:
    return Marker(
        f"{name}.disk_use",
        format_lazy(_("Disk use of {name}"), name="HOME" if name == "home" else name),
        probe,
        bands.DISK_USE,
        lambda before, after: "warning" if after == UNMOUNTED else "info",
        level=bands.NEARLY_FULL | {UNMOUNTED: "warning"},
        format=amounts.percent,
        phrases=phrases.of_disk_use(_disk(name)),
        advice=FREE_SPACE,
        is_builtin=True,
    )


def markers_of(name: str, path: Path) -> tuple[Marker, Marker]:
    """The two markers of one entry in DISKS."""
    use = use_marker(name, partial(_probe, path))

    def forecast(
        samples: DiskSamples, readings: Mapping[str, Reading], before: Value, now: int
    ) -> tuple[DiskSamples, Reading]:
        disk = readings.get(use.key, NOT_MEASURED)
        share = disk.value if disk.capacity else None
        free = round(disk.capacity * (1 - share)) if isinstance(share, float) else None
        return _outlook(samples, free, disk.capacity, causes.of_disk(path), before, now)

    return use, outlook_marker(name, forecast)


def outlook_marker(name: str, forecast: Forecast) -> Marker:
    """`name` is the disk's in DISKS, or empty for HOME's."""
    return Marker(
        f"{name}.disk_outlook" if name else "disk_outlook",
        format_lazy(_("Disk outlook of {name}"), name=name) if name else _("Disk outlook"),
        system.no_reading,
        fallback="unknown",
        level={"filling": "warning"},
        advice=_("Find what is writing to the disk before it is full."),
        phrases=phrases.of_outlook(_disk(name)),
        is_builtin=True,
        forecast=forecast,
    )


def _disk(name: str) -> "StrOrPromise":
    return _("The disk") if name in ("", "home") else format_lazy(_("The disk {name}"), name=name)


def _probe(path: Path) -> Reading:
    try:
        usage = psutil.disk_usage(str(path))
    except OSError as error:
        raise EnvhealthError(f"{path}: {error.strerror}") from None
    if not usage.used + usage.free:
        raise EnvhealthError(gettext("%s is not on a disk that has a size") % path)
    real = path.resolve()
    mount = next(folder for folder in (real, *real.parents) if folder.is_mount())
    return replace(_use(usage.free, usage.used + usage.free, path), place=str(mount))


def _use(free: int, capacity: int, path: Path) -> Reading:
    """As in `df`, the blocks that are reserved for root are no part of the capacity."""
    return Reading(1 - free / capacity, causes.of_disk(path, free), capacity=capacity)


def _outlook(
    samples: DiskSamples, free: object, capacity: int, place: str, before: Value, now: int
) -> tuple[DiskSamples, Reading]:
    filling, speed = before == "filling", None
    if isinstance(free, int | float):  # if the disk could not be read, the outlook stays
        samples, filling, speed = outlook.forecast(samples, now, free, capacity, filling=filling)
    details = [place] if filling else []
    if speed and isinstance(free, int | float):
        details.insert(0, causes.of_filling(free, speed))
    detail = gettext("; ").join(filter(None, details))
    return samples, Reading("filling" if filling else "steady", detail)
