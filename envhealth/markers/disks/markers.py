"""The markers of a disk: how much of it is in use, and its outlook."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import bands
from envhealth.core.marker import DERIVED, BuiltinProbe, Label, Marker, Reading
from envhealth.core.state import UNMOUNTED
from envhealth.infra.errors import EnvhealthError
from envhealth.markers import machine
from envhealth.words import amounts, causes, phrases

SMALL_VOLUME = 10 * bands.GIB  # under this size, HOME is judged by its share in use
FREE_SPACE = _("Delete old logs, caches or backups, or enlarge the volume.")


def home_free() -> Reading:
    usage = psutil.disk_usage(str(machine.nearest_folder()))
    detail = causes.of_disk(conf.home)
    return Reading(usage.free, detail, capacity=usage.used + usage.free)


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
        phrases=phrases.DISK_USE,
        name=_disk(name),
        advice=FREE_SPACE,
        is_builtin=True,
    )


def markers_of(name: str, path: Path) -> tuple[Marker, Marker]:
    """The two markers of one entry in DISKS."""
    return use_marker(name, BuiltinProbe(partial(_probe, path))), outlook_marker(name)


def outlook_marker(name: str) -> Marker:
    """`name` is the disk's in DISKS, or empty for HOME's."""
    return Marker(
        f"{name}.disk_outlook" if name else "disk_outlook",
        format_lazy(_("Disk outlook of {name}"), name=name) if name else _("Disk outlook"),
        DERIVED,
        fallback="unknown",
        level={"filling": "warning"},
        advice=_("Find what is writing to the disk before it is full."),
        phrases=phrases.OUTLOOK,
        name=_disk(name),
        is_builtin=True,
    )


def _disk(name: str) -> Label:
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
