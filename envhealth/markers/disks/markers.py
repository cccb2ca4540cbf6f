"""The markers of disks, and their probes."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.conf import SettingError, conf
from envhealth.conf.parsers import parse_path
from envhealth.core import bands
from envhealth.core.bands import GIB, Bands
from envhealth.core.marker import DERIVED, BuiltinProbe, Marker, builtin
from envhealth.core.observation import Observation
from envhealth.core.text import quoted
from envhealth.infra import validate
from envhealth.infra.errors import EnvhealthError
from envhealth.markers.disks import sentences, storage
from envhealth.words import amounts

MAX_DISKS = 20
USE, OUTLOOK = ".disk_use", ".disk_outlook"  # what follows a disk's name in its two keys
UNMOUNTED = "unmounted"
_FREE_SPACE = _("Delete old logs, caches or backups, or enlarge the volume.")


class Space(Observation, frozen=True):
    """As in `df`, the blocks that are reserved for root are no part of the capacity."""

    free: int = 0
    capacity: int = 0
    mount: str = ""


def share_in_use(path: Path, free: int, capacity: int, mount: str = "") -> Space:
    cause = sentences.of_space(path, free)
    return Space(
        1 - free / capacity, cause, lasting_cause="", free=free, capacity=capacity, mount=mount
    )


def _probe_home() -> Space:
    usage = psutil.disk_usage(str(storage.nearest_folder()))
    cause, capacity = sentences.of_place(conf.home), usage.used + usage.free
    return Space(usage.free, cause, lasting_cause="", free=usage.free, capacity=capacity)


def _probe(path: Path) -> Space:
    try:
        usage = psutil.disk_usage(str(path))
    except OSError as error:
        raise EnvhealthError(f"{path}: {error.strerror}") from None
    if not usage.used + usage.free:
        raise EnvhealthError(gettext("%s is not on a disk that has a size") % path)
    real = path.resolve()
    mount = next(folder for folder in (real, *real.parents) if folder.is_mount())
    return share_in_use(path, usage.free, usage.used + usage.free, str(mount))


def use_marker(name: str, probe: BuiltinProbe = DERIVED) -> Marker:
    return builtin(
        name + USE,
        format_lazy(_("Disk use of {name}"), name="HOME" if name == "home" else name),
        probe,
        bands=bands.of_share(margin=0.02),
        other_values=(UNMOUNTED,),
        severity=lambda before, after: "warning" if after == UNMOUNTED else "info",
        level=bands.NEARLY_FULL | {UNMOUNTED: "warning"},
        format=amounts.percent,
        advice=_FREE_SPACE,
        phrases=sentences.USE,
        name=sentences.name_of(name),
    )


def outlook_marker(name: str) -> Marker:
    """`name` is the disk's in DISKS, or empty for HOME's."""
    return builtin(
        name + OUTLOOK if name else "disk_outlook",
        format_lazy(_("Disk outlook of {name}"), name=name) if name else _("Disk outlook"),
        DERIVED,
        level={"filling": "warning"},
        advice=_("Find what is writing to the disk before it is full."),
        phrases=sentences.OUTLOOK,
        name=sentences.name_of(name),
    )


FREE = builtin(
    "disk_free_band",
    _("Free disk"),
    BuiltinProbe(_probe_home),
    bands=Bands(
        [GIB, 2 * GIB, 4 * GIB, 8 * GIB],
        ["<1GiB", "1-2GiB", "2-4GiB", "4-8GiB", "≥8GiB"],
        worse="lower",
        margin=lambda edge: edge // 10,
    ),
    level={"1-2GiB": "warning", "<1GiB": "critical"},
    learn_range=True,
    format=amounts.space_left,
    advice=_FREE_SPACE,
    phrases=sentences.FREE,
    name=sentences.name_of(""),
)
HOME_OUTLOOK = outlook_marker("")
HOME_USE = use_marker("home")  # it is in the baseline only on a small volume
STORAGE = builtin(
    "home_storage",
    _("HOME storage"),
    BuiltinProbe(storage.probe),
    level=lambda value: "ok" if value == "ok" else "critical",
    advice=_("Check the mount, the free inodes and the owner of HOME."),
    phrases=sentences.STORAGE,
)


def of_key(key: str) -> Marker | None:
    """For a disk that is not in DISKS here, such as a retired one or another instance's."""
    if key.endswith(USE):
        return use_marker(key.removesuffix(USE))
    return outlook_marker(key.removesuffix(OUTLOOK)) if key.endswith(OUTLOOK) else None


def configured() -> tuple[list[Marker], list[SettingError]]:
    """The two markers of each entry in DISKS. A wrong entry costs only itself."""
    markers, problems = [], []
    if len(conf.disks) > MAX_DISKS:
        problems.append(SettingError("DISKS", f"has more than {MAX_DISKS} entries"))
    for name, path in list(conf.disks.items())[:MAX_DISKS]:
        try:
            probe = BuiltinProbe(partial(_probe, _disk_path(name, path)))
            markers += [use_marker(name, probe), outlook_marker(name)]
        except SettingError as error:
            problems.append(error)
    return markers, problems


def _disk_path(name: object, path: object) -> Path:
    shown = quoted(name)
    # 27 characters and ".disk_outlook" are as long as a marker's key may be.
    if not validate.is_name(name, 27) or "." in str(name):
        wanted = "an ASCII letter and up to 26 letters, digits, _ or -"
        raise SettingError("DISKS", f"has the name {shown}, which must be {wanted}")
    if name == "home":
        raise SettingError("DISKS", "has the name 'home', which is taken by HOME's own volume")
    if isinstance(path, str | os.PathLike) and os.fsdecode(path).startswith(("/", "~")):
        with suppress(ValueError):
            return parse_path(path)
    raise SettingError("DISKS", f"needs an absolute path for {shown}, not {quoted(path)}")
