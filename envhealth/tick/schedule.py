"""Ticking every five minutes without cron: `--loop`, `serve` and `register_habitat(tick=True)`."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, Self

import psutil
from django.db import close_old_connections, connections
from msgspec import Struct

from envhealth.conf import conf, sandbox
from envhealth.core.lives import Identity
from envhealth.infra import files
from envhealth.infra.errors import describe
from envhealth.infra.threads import spawn
from envhealth.markers.processes import system
from envhealth.tick import startup
from envhealth.tick.run import Tick, TickResult, logged

INTERVAL = 300
POLL_INTERVAL = 5  # how often the loop asks whether a tick is due
SCHEDULE_FILE = "env-health-rota"
MAX_SERVERS = 50
START_DELAY = 0.2  # a process that has just started may be about to fork, exec or drop privileges
FORK_WAIT = 1


logger = logging.getLogger("envhealth")


def run_loop(
    schedule: "TickSchedule", tick: Callable[[], None], stop: threading.Event | None = None
) -> None:
    """Call `tick` whenever it is due, until `stop` is set."""
    stop = stop or threading.Event()
    while not stop.is_set():
        try:
            with schedule.is_due() as due:
                if due:
                    tick()
        except Exception as error:
            logger.error("The tick's loop met an error, and goes on: %s", describe(error))
        stop.wait(min(POLL_INTERVAL, INTERVAL / 20))


def tick_once(report: Callable[[TickResult], object]) -> None:
    """Run one tick of a loop. A failure is logged, so that the loop goes on."""
    try:
        close_old_connections()  # as before a request: signal receivers use this thread's own
        report(logged(Tick(scheduled=True).run()))
    except Exception as error:
        logger.error("The tick failed: %s", describe(error))


@contextmanager
def until_interrupted() -> Iterator[None]:
    """End the block quietly on Ctrl-C or SIGTERM. A tick may be cut short at any point."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def tick_in_background(server_pid: int) -> None:
    if not (sandbox.current() or conf.fatal_errors()):
        BackgroundTicker.install(_server(server_pid))


def _server(pid: int) -> Identity:
    with suppress(psutil.Error):
        if identity := system.identify(pid, even_if_ended=True):
            return identity
    return system.machine()


class _LastTick(Struct, frozen=True):
    at: float = 0
    # A server that is not listed has just started, and ticks at once. Its later workers do not.
    servers: tuple[Identity, ...] = ()


class TickSchedule:
    """One tick each interval among all the processes that share a HOME, through a file in it."""

    def __init__(self, server: Identity) -> None:
        self._server = server
        self._own = _LastTick()  # keeps the interval while the file cannot be written

    @classmethod
    def after_first_tick(cls) -> Self:
        """For this process, which has just ticked by itself."""
        server = _server(os.getpid())
        schedule = cls(server)
        schedule._own = _LastTick(time.time(), (server,))
        return schedule

    @contextmanager
    def is_due(self) -> Iterator[bool]:
        """While it yields True, no other process finds that a tick is due."""
        with ExitStack() as stack:
            # The file is read again under the lock, because another process may just have ticked.
            if not (self._is_time() and self._lock(stack) and self._is_time()):
                yield False
                return
            others = [server for server in self._read().servers if server != self._server]
            self._own = _LastTick(time.time(), (self._server, *others)[:MAX_SERVERS])
            yield True
            # Written after the tick, so that another process repeats a tick that was killed.
            with suppress(OSError):
                files.write_record(SCHEDULE_FILE, self._own)

    def _is_time(self) -> bool:
        return self._has_elapsed(self._own) and self._has_elapsed(self._read())

    def _has_elapsed(self, last: _LastTick) -> bool:
        return self._server not in last.servers or not 0 <= time.time() - last.at < INTERVAL

    def _lock(self, stack: ExitStack) -> bool:
        try:
            stack.enter_context(files.locked(files.path(SCHEDULE_FILE, ".json.lock")))
        except BlockingIOError:
            return False
        except OSError:
            pass  # tick without the lock; the tick reports what is wrong with HOME
        return True

    def _read(self) -> _LastTick:
        try:
            return files.read_record(SCHEDULE_FILE, _LastTick) or _LastTick()
        except OSError:
            return _LastTick()


class BackgroundTicker:
    """The loop's thread in the habitat. A fork loses threads, so each child starts its own."""

    _installed = threading.Lock()

    @classmethod
    def install(cls, server: Identity) -> None:
        if not cls._installed.acquire(blocking=False):
            return
        ticker = cls(server)
        # Never tick in a server's master, because it forks at any time. Its workers tick instead.
        if (uwsgi := sys.modules.get("uwsgi")) and uwsgi.worker_id() == 0:
            _after_uwsgi_fork(uwsgi, ticker._start)
            return
        os.register_at_fork(before=ticker._wait_before_fork, after_in_child=ticker._start_in_child)
        if not system.is_gunicorn_master():
            ticker._start()

    def __init__(self, server: Identity) -> None:
        self._schedule = TickSchedule(server)
        self._ticking: tuple[float, threading.Event] | None = None
        self._started_at = time.monotonic()

    def _start_in_child(self) -> None:
        self._ticking = None
        if not system.is_forking_a_helper():
            self._start()

    def _start(self) -> None:
        spawn("loop", self._run)

    def _run(self) -> None:
        time.sleep(START_DELAY)
        run_loop(self._schedule, self._tick)

    def _tick(self) -> None:
        self._ticking = (time.monotonic(), done := threading.Event())
        try:
            startup.wait_for_servers(since=self._started_at)
            tick_once(lambda result: None)
            connections.close_all()
        finally:
            done.set()

    def _wait_before_fork(self) -> None:
        """Let a tick finish first, or the child would inherit held import and SQLite locks.

        A tick that has run for FORK_WAIT seconds is waiting for a server, and is not waited for.
        """
        if self._ticking:
            began, done = self._ticking
            done.wait(max(0.0, began + FORK_WAIT - time.monotonic()))


def _after_uwsgi_fork(uwsgi: Any, start: Callable[[], None]) -> None:
    """uWSGI forks in C, without Python's hooks. It has one hook of its own, which is kept."""
    with suppress(Exception):
        import_module("uwsgidecorators")  # importing it later would replace the hook
    earlier = getattr(uwsgi, "post_fork_hook", None)

    def after_fork() -> None:
        if earlier:
            earlier()
        start()

    uwsgi.post_fork_hook = after_fork
