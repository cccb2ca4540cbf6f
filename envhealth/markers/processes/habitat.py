"""Finding the habitat. It registers in HOME, so that a tick in any process can find it."""

import threading
from contextlib import suppress
from pathlib import Path

from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.fields import Value
from envhealth.core.lives import Identity, Life
from envhealth.infra import clock, files
from envhealth.infra.errors import describe
from envhealth.markers.processes import registration, system
from envhealth.markers.processes.registration import ProcessState, Registrations

PIDFILE_RECORD = "env-health-pidfile"
MACHINE_RECORD = "env-health-machine"
CLOCK_SLACK = 1  # some file systems keep whole seconds


class Habitat:
    """The habitat and its named processes at one moment. The probes of one tick share it.

    With `remember`, what it finds out is also written to HOME. The habitat's own name is empty.
    """

    def __init__(self, *, remember: bool = False) -> None:
        self.problem = ""
        self.remembers = remember
        self._lock = threading.RLock()
        self._registrations: Registrations | None = None
        self._states: dict[str, ProcessState] = {}
        self._members: set[int] | None = None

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

    def is_dev(self) -> bool:
        """Whether the habitat is `runserver`. One that ran beside a real server does not count."""
        with suppress(OSError):
            lives = [] if conf.pidfile else registration.latest(self.lives(""))
            return bool(lives) and all(life.is_dev for life in lives)
        return False

    def forget_gone(self) -> None:
        """Drop the names whose process has ended. They stay in HOME unless `remember` is set."""
        with self._lock, suppress(OSError):
            gone = [name for name in self.names() if self.process_state(name) == "stopped"]
            for name in gone:
                del self._registered()[name]
            if self.remembers:
                registration.forget_gone(gone)

    def started_at(self, name: str = "") -> Value:
        """The start time, `stopped`, `suspended` or `unknown`.

        With no habitat, the machine's boot stands in.
        """
        state = self.process_state(name)
        if state == "never seen":
            return (
                "unknown" if name else self._remember(MACHINE_RECORD, system.machine()).started_at
            )
        if not isinstance(state, Life):
            return state
        is_suspended = state.identity is not None and system.is_suspended(state.identity.pid)
        return "suspended" if is_suspended else state.started_at

    def lives(self, name: str) -> list[Life]:
        """Those that have registered under the name, oldest first."""
        return self._registered().get(name, [])

    def machine_started_at(self) -> Value | None:
        """The value that stands in for the habitat's start, or did before there was one."""
        record = files.read_record(MACHINE_RECORD, Life)
        return record.started_at if record else None

    def pid(self) -> int | None:
        """A running process: the habitat's own if there is one, else a named one."""
        return next(iter(self.pids()), None)

    def members(self) -> set[int]:
        """The pids of those processes and of all their descendants."""
        with self._lock:
            if self._members is None:
                self._members = {pid for root in self.pids() for pid in system.tree(root)}
            return self._members

    def is_down(self) -> bool:
        """Whether there is a habitat or a named process, and none of them runs."""
        return not self.pids() and (self.process_state() == "stopped" or bool(self.names()))

    def process_state(self, name: str = "") -> ProcessState:
        with self._lock:
            if name not in self._states:
                if not name and (file := conf.pidfile):
                    self._states[name] = self._by_pidfile(file)
                else:
                    self._states[name] = registration.watched(self.lives(name))
            return self._states[name]

    def _registered(self) -> Registrations:
        with self._lock:
            if self._registrations is None:
                self._registrations = registration.read()
            return self._registrations

    def pids(self) -> list[int]:
        """Of the habitat and each named process, if it runs."""
        states = map(self.process_state, ["", *self.names()])
        return [
            state.identity.pid for state in states if isinstance(state, Life) and state.identity
        ]

    def _by_pidfile(self, file: Path) -> ProcessState:
        try:
            pid = system.read_pid(file)
            written = file.stat().st_mtime_ns if pid else 0
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, OSError) else error
            facts = {"file": file, "cause": cause}
            self.problem = _("Cannot read a process id from PIDFILE %(file)s: %(cause)s") % facts
            last = _last_by_pidfile()
            return last if isinstance(last, Life) else "unknown"
        if pid is None:
            # Daemons remove their pid file when they stop.
            if (last := _last_by_pidfile()) == "never seen":
                self.problem = _("PIDFILE %s does not exist") % file
            return last

        identity, known = system.identify(pid), files.read_record(PIDFILE_RECORD, Life)
        if (
            known
            and known.identity
            and (known.identity.pid, known.pidfile_written) == (pid, written)
        ):
            # The file is unchanged, so a different process with this pid is not the habitat.
            return known if known.identity == identity else "stopped"
        if identity is None:
            return "stopped"
        is_new = known is None or known.identity != identity
        if is_new and system.start_time(identity) > written / 1e9 + CLOCK_SLACK:
            return "stopped"  # it started after the file was written, so the pid was reused
        return self._remember(PIDFILE_RECORD, identity, written)

    def _remember(self, record: str, identity: Identity, pidfile_written: int = 0) -> Life:
        """The life of a process that has not registered, with the start time that it first had."""
        known = files.read_record(record, Life)
        is_known = known is not None and known.identity == identity
        started_at = (
            known.started_at if known and is_known else clock.iso(system.start_time(identity))
        )
        life = Life(identity, started_at, pidfile_written=pidfile_written)
        if self.remembers and life != known:
            with suppress(OSError):
                files.write_record(record, life)
        return life


def _last_by_pidfile() -> ProcessState:
    """The process that the pid file last named if it still runs, and otherwise why not."""
    life = files.read_record(PIDFILE_RECORD, Life)
    if life is None:
        return "never seen"
    return life if registration.is_running(life) else "stopped"
