"""The built-in markers and a host's own, by key."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from envhealth.conf import SettingError, conf, load, suggestion
from envhealth.core.marker import KEY_PATTERN, Marker
from envhealth.core.state import Observed
from envhealth.core.text import quoted
from envhealth.infra import validate
from envhealth.markers import machine, mcp, monitoring, servers
from envhealth.markers.calls import jobs
from envhealth.markers.calls import markers as calls
from envhealth.markers.disks import markers as disks
from envhealth.markers.disks.readings import on_small_volume
from envhealth.markers.memory import markers as memory
from envhealth.markers.processes import markers as processes
from envhealth.markers.processes import open_files

MAX_CUSTOM = 50

# The built-in markers that every baseline has, in the order in which they are shown.
MARKERS = (
    machine.HOST,
    machine.OS,
    machine.TIME_ZONE,
    machine.VERSION,
    processes.HABITAT,
    servers.POSTGRES,
    servers.REDIS,
    memory.RSS,
    mcp.CONNECTED,
    mcp.SERVERS,
    disks.FREE,
    disks.HOME_OUTLOOK,
    memory.LIMIT,
    open_files.OPEN_FILES,
    disks.STORAGE,
    processes.RESTARTS,
)
# The keys of those that FreeAnima has too. Each has a line of its own in the prompt.
REQUIRED = tuple(marker.key for marker in MARKERS[: MARKERS.index(disks.FREE) + 1])
# These have no probe, and are in the baseline only while they apply, or never.
UNPROBED = {
    marker.key: marker
    for marker in (
        disks.HOME_USE,
        memory.KILLS,
        monitoring.SETTINGS,
        monitoring.INBOX,
        monitoring.TICKS,
    )
}

_BUILTIN = {marker.key: marker for marker in MARKERS}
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
        of_disks, self.problems = disks.configured()
        self.update({marker.key: marker for marker in of_disks})
        self._builtin = dict(self)
        self.jobs = cache(jobs.declared)  # parsed once, and only if they are needed
        if len(conf.markers) > MAX_CUSTOM:
            self.problems.append(SettingError("MARKERS", f"has more than {MAX_CUSTOM} entries"))
        for path in conf.markers[:MAX_CUSTOM]:
            try:
                self._add(path)
            except SettingError as error:
                self.problems.append(error)

    def __missing__(self, key: str) -> Marker:
        if key in UNPROBED:
            return UNPROBED[key]
        with suppress(ValueError):  # a host's payload may hold text that is not a valid key
            found = processes.of_key(key) or calls.of_key(key) or disks.of_key(key)
            return found or replace(_UNCONFIGURED, key=key, label=key)
        return replace(_UNCONFIGURED, label=key)

    def label(self, key: str) -> str:
        """In the active language."""
        return str(self[key].label)

    def knows(self, key: str) -> bool:
        """Whether the marker is configured. Any `<name>.started_at` or `.status` counts."""
        if key in self or key in UNPROBED:
            return True
        is_valid = re.fullmatch(KEY_PATTERN, key) is not None
        return is_valid and key.endswith((processes.PROCESS, calls.CALL))

    def add_processes(self, names: list[str]) -> None:
        for marker in map(processes.named_process, names):
            self.setdefault(marker.key, marker)

    def add_observed(self, observed: Observed) -> None:
        """Add the calls and jobs. While the machine stands in for the habitat, call it that."""
        for name, known in observed.tracked.items():
            self.setdefault(name + calls.CALL, calls.tracked_call(name, known))
        log = observed.processes.get(key := processes.HABITAT.key)
        if log and log.is_machine and self[key].is_process:
            self[key] = processes.as_machine(self[key])

    def fit_to(self, keys: Container[str]) -> None:
        """Adapt the markers to the others that are in the baseline."""
        if disks.HOME_USE.key in keys:
            self[disks.FREE.key] = on_small_volume(self[disks.FREE.key])

    def may_return(self, key: str) -> bool:
        """Whether a stored marker that has no reading at this tick may have one later."""
        is_misconfigured = bool(self.problems or conf.errors())
        return key in self or (is_misconfigured and key not in UNPROBED)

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

    def _add(self, path: str) -> None:
        marker = load("MARKERS", path)
        if not isinstance(marker, Marker):
            raise SettingError("MARKERS", f"names {path!r}, which is not a Marker")
        earlier = self.get(marker.key)
        if earlier is not self._builtin.get(marker.key) and earlier is not marker:
            raise SettingError("MARKERS", f"names {path!r}, whose key {marker.key!r} is taken")
        self[marker.key] = marker
