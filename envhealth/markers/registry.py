"""The built-in markers and a host's own, by key."""

from contextlib import suppress
from dataclasses import replace

from envhealth.conf import SettingError, conf, load, suggestion
from envhealth.core.marker import Marker
from envhealth.core.text import shorten
from envhealth.infra import validate
from envhealth.markers import builtin

MAX_CUSTOM = 50

_BUILTIN = {marker.key: marker for marker in builtin.MARKERS}
_UNCONFIGURED = Marker("unconfigured", "", lambda: None)


def builtin_marker(key: str) -> Marker:
    """The built-in marker of that key, for `dataclasses.replace`."""
    return _BUILTIN[validate.choice("key", key, _BUILTIN)]


def is_builtin(key: str) -> bool:
    return key in _BUILTIN or key.endswith(builtin.PROCESS)


class Registry(dict[str, Marker]):
    """The markers by key. An unknown key gives a placeholder, because old notices may name one.

    `problems` lists the errors in MARKERS. The other markers are loaded in spite of them.
    """

    def __init__(self) -> None:
        super().__init__(_BUILTIN)
        self.problems: list[SettingError] = []
        if len(conf.markers) > MAX_CUSTOM:
            self.problems.append(SettingError("MARKERS", f"has more than {MAX_CUSTOM} entries"))
        for path in conf.markers[:MAX_CUSTOM]:
            try:
                self._add(path)
            except SettingError as error:
                self.problems.append(error)

    def __missing__(self, key: str) -> Marker:
        if key in builtin.OWN_TROUBLE:
            return builtin.OWN_TROUBLE[key]
        with suppress(ValueError):  # a host's payload may hold text that is not a valid key
            if key.endswith(builtin.PROCESS):
                return builtin.named_process(key.removesuffix(builtin.PROCESS))
            return replace(_UNCONFIGURED, key=key, label=key)
        return replace(_UNCONFIGURED, label=key)

    def label(self, key: str) -> str:
        """In the active language."""
        return str(self[key].label)

    def knows(self, key: str) -> bool:
        """Whether the key is a configured marker's. Any `<name>.started_at` counts."""
        return self[key].probe is not _UNCONFIGURED.probe

    def add_processes(self, names: list[str]) -> None:
        for marker in map(builtin.named_process, names):
            self.setdefault(marker.key, marker)

    def wrongly_ignored(self) -> list[SettingError]:
        return [
            SettingError("IGNORE", f"has {self.describe_unknown(key)}")
            for key in conf.ignore
            if not self.knows(key)
        ]

    def describe_unknown(self, key: object) -> str:
        """The end of an error message about a wrong key."""
        return f"{shorten(repr(key), 60)}, which is no marker's key{self._suggest(str(key)[:60])}"

    def _suggest(self, key: str) -> str:
        if longer := [name for name in self if key and key in name]:
            return f"; the closest is {longer[0]}"
        return suggestion(key, [name.upper() for name in self]).lower()

    def _add(self, path: str) -> None:
        marker = load("MARKERS", path)
        if not isinstance(marker, Marker):
            raise SettingError("MARKERS", f"names {path!r}, which is not a Marker")
        earlier = self.get(marker.key)
        if earlier is not _BUILTIN.get(marker.key) and earlier is not marker:
            raise SettingError("MARKERS", f"names {path!r}, whose key {marker.key!r} is taken")
        self[marker.key] = marker
