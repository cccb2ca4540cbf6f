"""The habitat leaves word of itself in HOME; a tick in any process finds it there."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from envhealth import home, limits
from envhealth.conf import conf
from envhealth.errors import describe
from envhealth.probes import process, records
from envhealth.probes.process import Identity
from envhealth.probes.records import Record, Sighting

logger = logging.getLogger("envhealth")

REGISTERED = "env-health-habitat"
NAMED = "env-health-pidfile"
MACHINE = "env-health-machine"
MCP = "env-health-mcp"
MAX_MCP = 1_000_000


class McpReport(Struct, frozen=True):
    connected: int
    servers: int
    habitat: Identity | None


def register_habitat() -> None:
    """Name this process, or the server whose worker it is, as the habitat."""
    try:
        if identity := process.identify(process.root_pid()):
            records.keep(REGISTERED, records.make(REGISTERED, identity))
    except (OSError, psutil.Error) as error:
        logger.warning("Cannot register the habitat in %s: %s", conf.home, describe(error))


def report_mcp(connected: int, servers: int) -> bool:
    """Tell later ticks how many MCP servers are connected. Return whether that was stored."""
    limits.whole_number("connected", connected, MAX_MCP)
    limits.whole_number("servers", servers, MAX_MCP)
    try:
        seen = Habitat().sighting()
        # A habitat may report before it registers.
        owner = seen.identity if isinstance(seen, Record) else process.identify(process.root_pid())
        home.remember(MCP, McpReport(connected, servers, owner))
    except (OSError, psutil.Error) as error:
        logger.warning("Cannot store the MCP counts in %s: %s", conf.home, describe(error))
        return False
    return True


class Habitat:
    """One look at the habitat, shared by the four probes that describe it."""

    def __init__(self, *, remember: bool = False) -> None:
        self.problem = ""
        self._remembers = remember
        self._looking = threading.Lock()
        self._sighting: Sighting | None = None

    def started_at(self) -> str:
        seen = self.sighting()
        if seen == "never seen":
            return self._note(MACHINE, process.machine()).started_at
        return seen.started_at if isinstance(seen, Record) else seen

    def rss(self) -> int | None:
        seen = self.sighting()
        if isinstance(seen, Record):
            return process.tree_rss(seen.identity.pid)
        return 0 if seen == "stopped" else None

    def mcp_connected(self) -> int:
        seen, report = self.sighting(), home.recall(MCP, McpReport)
        if report is None or seen == "stopped":
            return 0
        # Connections do not outlive the process that held them.
        outdated = isinstance(seen, Record) and seen.identity != report.habitat
        return 0 if outdated else report.connected

    def mcp_servers(self) -> int:
        report = home.recall(MCP, McpReport)
        return report.servers if report else 0

    def sighting(self) -> Sighting:
        with self._looking:
            if self._sighting is None:
                file = conf.pidfile
                self._sighting = self._by_pidfile(file) if file else records.check(REGISTERED)
            return self._sighting

    def _by_pidfile(self, file: Path) -> Sighting:
        try:
            pid = process.read_pid(file)
            written = file.stat().st_mtime_ns if pid else 0
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, OSError) else error
            self.problem = f"Cannot read a process id from PIDFILE {file}: {cause}"
            last = records.check(NAMED)
            return last if isinstance(last, Record) else "unknown"
        if pid is None:
            # Daemons remove their pid file when they stop.
            if (last := records.check(NAMED)) == "never seen":
                self.problem = f"PIDFILE {file} does not exist"
            return last

        identity, known = process.identify(pid), home.recall(NAMED, Record)
        if known and (known.identity.pid, known.pidfile_written) == (pid, written):
            # The file is as it was, so any other process with this pid is a stranger.
            return known if known.identity == identity else "stopped"
        return self._note(NAMED, identity, written) if identity else "stopped"

    def _note(self, name: str, identity: Identity, pidfile_written: int = 0) -> Record:
        record = records.make(name, identity, pidfile_written)
        if self._remembers:
            with suppress(OSError):
                records.keep(name, record)
        return record
