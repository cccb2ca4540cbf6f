"""The built-in markers and a host's own, by key."""

from envhealth.conf import SettingError, conf, load
from envhealth.core.marker import Marker
from envhealth.markers import builtin

MAX_CUSTOM = 50


class Registry(dict[str, Marker]):
    """`problems` says what is wrong with the settings. The other markers are there regardless."""

    def __init__(self) -> None:
        super().__init__({marker.key: marker for marker in builtin.MARKERS})
        self.problems: list[SettingError] = []
        if len(conf.markers) > MAX_CUSTOM:
            self.problems.append(SettingError("MARKERS", f"has more than {MAX_CUSTOM} entries"))
        for path in conf.markers[:MAX_CUSTOM]:
            try:
                self._add(path)
            except SettingError as error:
                self.problems.append(error)

    def label(self, key: str) -> str:
        """In the active language. A marker that is no longer configured goes by its key."""
        return str(self[key].label) if key in self else key

    def _add(self, path: str) -> None:
        marker = load("MARKERS", path)
        if not isinstance(marker, Marker):
            raise SettingError("MARKERS", f"names {path!r}, which is not a Marker")
        if self.setdefault(marker.key, marker) is not marker:
            raise SettingError("MARKERS", f"names {path!r}, whose key {marker.key!r} is taken")
