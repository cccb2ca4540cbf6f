"""Ticks every five minutes, where there is no cron."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
from django.db import close_old_connections, connections
from msgspec import Struct

from envhealth.conf import conf
from envhealth.infra import files
from envhealth.infra.errors import EnvhealthError, InvalidInputError, describe
from envhealth.markers import habitat, processes, registration
from envhealth.markers.processes import Identity
from envhealth.tick.run import Tick, TickResult, logged

INTERVAL = 300
GLANCE = 5  # a wiped HOME is noticed within this, and so before a tick from elsewhere is likely

logger = logging.getLogger("envhealth")

SCHEDULE_FILE = "env-health-rota"
MAX_SERVERS = 50

HEAD_START = 0.2  # for a process that is about to fork, exec or give up its privileges
SETTLING = 1


def keep_ticking(
    stop: threading.Event,
    report: Callable[[TickResult], object],
    prepare: Callable[[], object] = lambda: None,
) -> None:
    """The caller has run the first tick. No failure ends the loop, and no slow tick delays it."""
    spent = 0.0
    while not _watch(stop, INTERVAL - spent):
        began = time.monotonic()
        prepare()
        tick_once(report)
        spent = time.monotonic() - began


def tick_once(report: Callable[[TickResult], object]) -> None:
    try:
        close_old_connections()  # as before a request: signal receivers use this thread's own
        report(logged(Tick(scheduled=True).run()))
    except Exception as error:
        logger.error("The tick failed: %s", describe(error))


def _watch(stop: threading.Event, seconds: float) -> bool:
    """Wait, and keep the habitat registered meanwhile. Return whether to stop."""
    glances = max(1, math.ceil(seconds / GLANCE))
    habitat.renew()
    for _ in range(glances):
        if stop.wait(max(0.0, seconds / glances)):
            return True
        habitat.renew()
    return False


@contextmanager
def until_interrupted() -> Iterator[None]:
    """End the block quietly on Ctrl-C or SIGTERM. A tick may be cut short at any point."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


class _LastTick(Struct, frozen=True):
    at: float = 0
    # A server that is not listed has just started, and gets a tick at once. A new worker does not.
    servers: tuple[Identity, ...] = ()


class TickSchedule:
    def __init__(self, server: Identity) -> None:
        self._server = server
        self._own = _LastTick()  # keeps the pace while HOME cannot

    def take_turn(self, work: Callable[[], None], interval: float) -> None:
        """Do `work` if it is due, and no other process is at it."""
        if not (self._is_due(self._own, interval) and self._is_due(self._last(), interval)):
            return
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(files.path(SCHEDULE_FILE, ".json.lock")))
            except BlockingIOError:
                return
            except OSError:
                pass  # the tick reports what is wrong with HOME
            if not self._is_due(last := self._last(), interval):
                return
            others = [server for server in last.servers if server != self._server]
            self._own = _LastTick(time.time(), (self._server, *others)[:MAX_SERVERS])
            work()
            # Written last, so that another process makes up for a tick that was cut short.
            with suppress(OSError):
                files.remember(SCHEDULE_FILE, self._own)

    def _is_due(self, last: _LastTick, interval: float) -> bool:
        return self._server not in last.servers or not 0 <= time.time() - last.at < interval

    def _last(self) -> _LastTick:
        try:
            return files.recall(SCHEDULE_FILE, _LastTick) or _LastTick()
        except OSError:
            return _LastTick()


def register_habitat(name: str | None = None, *, tick: bool = False) -> None:
    """Name this process, or the server whose worker it is, as the habitat or a named part of it.

    With `tick`, also tick every five minutes from within it.
    """
    name = "" if name is None else registration.check_name(name)
    if not isinstance(tick, bool):
        raise InvalidInputError("tick", f"must be True or False, not {type(tick).__name__}.")
    identity = None
    try:
        if identity := processes.identify(processes.root_pid()):
            registration.register(name, identity)
    except (OSError, psutil.Error, EnvhealthError) as error:
        logger.warning("Cannot register the habitat in %s: %s", conf.home, describe(error))
    if tick:
        BackgroundTicker.install(identity or processes.machine())


class BackgroundTicker:
    """Threads do not survive a fork, so each child starts its own."""

    _once = threading.Lock()

    @classmethod
    def install(cls, server: Identity) -> None:
        if not cls._once.acquire(blocking=False):
            return
        resident = cls(server)
        os.register_at_fork(before=resident._let_settle, after_in_child=resident._start)
        # This one forks at any time and reaps every child, and under --check-config it just ends.
        if not processes.is_gunicorn_master():
            resident._start()

    def __init__(self, server: Identity) -> None:
        self._rota = TickSchedule(server)
        self._ticking: tuple[float, threading.Event] | None = None

    def _start(self) -> None:
        self._ticking = None
        threading.Thread(target=self._run, name="envhealth loop", daemon=True).start()

    def _run(self) -> None:
        time.sleep(HEAD_START)
        while True:
            habitat.renew()
            self._rota.take_turn(self._tick, INTERVAL)
            time.sleep(min(GLANCE, INTERVAL / 20))

    def _tick(self) -> None:
        self._ticking = (time.monotonic(), done := threading.Event())
        try:
            tick_once(lambda result: None)
            connections.close_all()
        finally:
            done.set()

    def _let_settle(self) -> None:
        """A child would inherit the locks of a tick's imports, and of SQLite, held for good.

        A tick that is older than this is waiting for a server, and is not waited for.
        """
        if self._ticking:
            began, done = self._ticking
            done.wait(max(0.0, began + SETTLING - time.monotonic()))
