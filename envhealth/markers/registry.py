"""The built-in markers and a host's own, by key."""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envhealth.conf import SettingError, conf, load, suggestion
from envhealth.conf.parsers import parse_path
from envhealth.core.marker import Marker
from envhealth.core.state import Observed
from envhealth.core.text import quoted
from envhealth.infra import validate
from envhealth.markers import builtin
from envhealth.markers.disks import markers as disks

MAX_CUSTOM = 50
MAX_DISKS = 20

_BUILTIN = {marker.key: marker for marker in builtin.MARKERS}
_UNCONFIGURED = Marker("unconfigured", "", lambda: None)


def builtin_marker(key: str) -> Marker:
    """The built-in marker of that key, for `dataclasses.replace`."""
    return _BUILTIN[validate.choice("key", key, _BUILTIN)]


class Registry(dict[str, Marker]):
    """The markers by key. An unknown key gives a placeholder, because old notices may name one.

    `problems` lists the errors in MARKERS and DISKS. The other markers are loaded in spite of them.
    """

    def __init__(self) -> None:
        super().__init__(_BUILTIN)
        self.problems: list[SettingError] = []
        self._add_disks()
        self._builtin = dict(self)
        if len(conf.markers) > MAX_CUSTOM:
            self.problems.append(SettingError("MARKERS", f"has more than {MAX_CUSTOM} entries"))
        for path in conf.markers[:MAX_CUSTOM]:
            try:
                self._add(path)
            except SettingError as error:
                self.problems.append(error)

    def __missing__(self, key: str) -> Marker:
        if key in builtin.UNPROBED:
            return builtin.UNPROBED[key]
        with suppress(ValueError):  # a host's payload may hold text that is not a valid key
            if key.endswith(builtin.PROCESS):
                return builtin.named_process(key.removesuffix(builtin.PROCESS))
            if key.endswith(builtin.CALL):
                return builtin.tracked_call(key.removesuffix(builtin.CALL))
            return replace(_UNCONFIGURED, key=key, label=key)
        return replace(_UNCONFIGURED, label=key)

    def label(self, key: str) -> str:
        """In the active language."""
        return str(self[key].label)

    def knows(self, key: str) -> bool:
        """Whether the marker is configured. Any `<name>.started_at` or `.status` counts."""
        return self[key].probe is not _UNCONFIGURED.probe

    def add_processes(self, names: list[str]) -> None:
        for marker in map(builtin.named_process, names):
            self.setdefault(marker.key, marker)

    def add_observed(self, observed: Observed) -> None:
        """Add the calls and jobs. While the machine stands in for the habitat, call it that."""
        for name, known in observed.tracked.items():
            self.setdefault(name + builtin.CALL, builtin.tracked_call(name, known))
        log = observed.processes.get(key := builtin.HABITAT.key)
        if log and log.is_machine and self[key] is builtin.HABITAT:
            self[key] = builtin.MACHINE

    def fit_to(self, keys: Container[str]) -> None:
        """Where `home.disk_use` judges a small volume, its free bytes have no level."""
        free = builtin.DISK_FREE
        if builtin.HOME_USE.key in keys and self[free.key] is free:
            self[free.key] = replace(free, level={})

    def may_return(self, key: str) -> bool:
        """Whether a stored marker that has no reading at this tick may have one later."""
        is_misconfigured = bool(self.problems or conf.errors())
        return key in self or (is_misconfigured and key not in builtin.UNPROBED)

    def wrongly_ignored(self) -> list[SettingError]:
        return [
            SettingError("IGNORE", f"has {self.describe_unknown(key)}")
            for key in conf.ignore
            if not self.knows(key)
        ]

    def describe_unknown(self, key: object, more_keys: Iterable[str] = ()) -> str:
        """The end of an error message about a wrong key. `more_keys` may be suggested too."""
        hint = self._suggest(str(key)[:60], more_keys)
        return f"{quoted(key)}, which is no marker's key{hint}"

    def _suggest(self, key: str, more_keys: Iterable[str]) -> str:
        if longer := [name for name in (*self, *more_keys) if key and key in name]:
            return f"; the closest is {longer[0]}"
        return suggestion(key, [name.upper() for name in self]).lower()

    def _add_disks(self) -> None:
        if len(conf.disks) > MAX_DISKS:
            self.problems.append(SettingError("DISKS", f"has more than {MAX_DISKS} entries"))
        for name, path in list(conf.disks.items())[:MAX_DISKS]:
            try:
                self.update({m.key: m for m in disks.markers_of(name, _disk_path(name, path))})
            except SettingError as error:
                self.problems.append(error)

    def _add(self, path: str) -> None:
        marker = load("MARKERS", path)
        if not isinstance(marker, Marker):
            raise SettingError("MARKERS", f"names {path!r}, which is not a Marker")
        earlier = self.get(marker.key)
        if earlier is not self._builtin.get(marker.key) and earlier is not marker:
            raise SettingError("MARKERS", f"names {path!r}, whose key {marker.key!r} is taken")
        self[marker.key] = marker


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
