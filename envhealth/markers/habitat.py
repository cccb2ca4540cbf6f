"""The habitat leaves word of itself in HOME; a tick in any process finds it there."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import psutil
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra import files, validate
from envhealth.infra.errors import describe
from envhealth.infra.tick_db import Session
from envhealth.markers import processes, registration
from envhealth.markers.processes import Identity
from envhealth.markers.registration import ProcessRecord, ProcessState, Registrations

logger = logging.getLogger("envhealth")

NAMED = "env-health-pidfile"
MACHINE = "env-health-machine"
CLOCK_SLACK = 1  # some file systems keep whole seconds


_scope: ContextVar["ProbeScope | None"] = ContextVar("envhealth scope", default=None)


def renew() -> None:
    """Put back what a wiped HOME knew of the habitat."""
    registration.renew()
    registration.renew_mcp()


def report_mcp(connected: int, servers: int) -> bool:
    """Tell later ticks how many MCP servers are connected. Return whether that was stored."""
    validate.whole_number("connected", connected, registration.MAX_MCP_COUNT)
    validate.whole_number("servers", servers, registration.MAX_MCP_COUNT)
    try:
        seen = Habitat().sighting()
        # A habitat may report before it registers.
        owner = (
            seen.identity
            if isinstance(seen, ProcessRecord)
            else processes.identify(processes.root_pid())
        )
        registration.write_mcp(registration.McpCounts(connected, servers, owner))
    except (OSError, psutil.Error) as error:
        logger.warning("Cannot store the MCP counts in %s: %s", conf.home, describe(error))
        return False
    return True


class Habitat:
    """One look at the habitat and its named processes, shared by the probes that describe them."""

    def __init__(self, *, remember: bool = False) -> None:
        self.problem = ""
        self._remembers = remember
        self._looking = threading.RLock()
        self._roster: Registrations | None = None
        self._sightings: dict[str, ProcessState] = {}

    def names(self) -> list[str]:
        """The names that are registered, running or not. Empty if HOME cannot be read."""
        try:
            return sorted(filter(None, self._registered()))
        except OSError:
            return []

    def is_known(self) -> bool:
        try:
            return bool(conf.pidfile or self._registered())
        except OSError:
            return False

    def forget_gone(self) -> None:
        """Forget the names whose process is gone. HOME keeps them unless this look remembers."""
        with self._looking, suppress(OSError):
            for name in self.names():
                if self.sighting(name) == "stopped":
                    del self._registered()[name]
            if self._remembers:
                registration.forget_gone()

    def started_at(self, name: str = "") -> str:
        seen = self.sighting(name)
        if seen == "never seen":
            return "unknown" if name else self._note(MACHINE, processes.machine()).started_at
        return seen.started_at if isinstance(seen, ProcessRecord) else seen

    def pid(self) -> int | None:
        """A running process: the habitat's own if there is one, else a named one."""
        return next(iter(self._pids()), None)

    def rss(self) -> int | None:
        if self.sighting() == "unknown":
            return None
        if pids := self._pids():
            return processes.tree_rss(pids)
        return 0 if self.sighting() == "stopped" or self.names() else None

    def mcp_connected(self) -> int:
        seen, report = self.sighting(), registration.read_mcp()
        if report is None or seen == "stopped":
            return 0
        # Connections do not outlive the process that held them.
        outdated = isinstance(seen, ProcessRecord) and seen.identity != report.habitat
        return 0 if outdated else report.connected

    def mcp_servers(self) -> int:
        report = registration.read_mcp()
        return report.servers if report else 0

    def sighting(self, name: str = "") -> ProcessState:
        with self._looking:
            if name not in self._sightings:
                if not name and (file := conf.pidfile):
                    self._sightings[name] = self._by_pidfile(file)
                else:
                    self._sightings[name] = registration.oldest(self._registered().get(name, []))
            return self._sightings[name]

    def _registered(self) -> Registrations:
        with self._looking:
            if self._roster is None:
                self._roster = registration.read()
            return self._roster

    def _pids(self) -> list[int]:
        sightings = map(self.sighting, ["", *self.names()])
        return [seen.identity.pid for seen in sightings if isinstance(seen, ProcessRecord)]

    def _by_pidfile(self, file: Path) -> ProcessState:
        try:
            pid = processes.read_pid(file)
            written = file.stat().st_mtime_ns if pid else 0
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, OSError) else error
            self.problem = _("Cannot read a process id from PIDFILE %(file)s: %(cause)s") % {
                "file": file,
                "cause": cause,
            }
            last = registration.check_record(NAMED)
            return last if isinstance(last, ProcessRecord) else "unknown"
        if pid is None:
            # Daemons remove their pid file when they stop.
            if (last := registration.check_record(NAMED)) == "never seen":
                self.problem = _("PIDFILE %s does not exist") % file
            return last

        identity, known = processes.identify(pid), files.recall(NAMED, ProcessRecord)
        if known and (known.identity.pid, known.pidfile_written) == (pid, written):
            # The file is as it was, so any other process with this pid is a stranger.
            return known if known.identity == identity else "stopped"
        if identity is None:
            return "stopped"
        is_new = known is None or known.identity != identity
        if is_new and processes.start_time(identity) > written / 1e9 + CLOCK_SLACK:
            return "stopped"  # it is younger than the file, so the file is not about it
        return self._note(NAMED, identity, written)

    def _note(self, name: str, identity: Identity, pidfile_written: int = 0) -> ProcessRecord:
        record = registration.make_record(name, identity, pidfile_written)
        if self._remembers:
            with suppress(OSError):
                registration.save_record(name, record)
        return record


@dataclass(frozen=True)
class ProbeScope:
    session: Session
    habitat: Habitat

    def run(self, probe: Callable[[], object]) -> object:
        token = _scope.set(self)
        try:
            return probe()
        finally:
            _scope.reset(token)


def current_habitat() -> Habitat:
    scope = _scope.get()
    return scope.habitat if scope else Habitat()


def probe_database() -> str:
    if scope := _scope.get():
        return scope.session.probe()
    with closing(Session()) as session:
        return session.probe()
