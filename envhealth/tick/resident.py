"""Registering, and the loop that runs inside the habitat: a thread in each of its processes."""

import logging
import os
import threading
import time

import psutil
from django.db import connections

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError, InvalidInputError, describe
from envhealth.markers import habitat, processes, registration
from envhealth.markers.processes import Identity
from envhealth.probes import lineage
from envhealth.tick import schedule
from envhealth.tick.rota import Rota

logger = logging.getLogger("envhealth")

HEAD_START = 0.2  # for a process that is about to fork, exec or give up its privileges
SETTLING = 1


def register_habitat(name: str | None = None, *, tick: bool = False) -> None:
    """Name this process, or the server whose worker it is, as the habitat or a named part of it.

    With `tick`, also tick every five minutes from within it.
    """
    name = "" if name is None else registration.check_name(name)
    if not isinstance(tick, bool):
        raise InvalidInputError("tick", f"must be True or False, not {type(tick).__name__}.")
    identity = None
    try:
        if identity := processes.identify(lineage.root_pid()):
            registration.register(name, identity)
    except (OSError, psutil.Error, EnvhealthError) as error:
        logger.warning("Cannot register the habitat in %s: %s", conf.home, describe(error))
    if tick:
        _Resident.install(identity or processes.machine())


class _Resident:
    """Threads do not survive a fork, so each child starts its own."""

    _once = threading.Lock()

    @classmethod
    def install(cls, server: Identity) -> None:
        if not cls._once.acquire(blocking=False):
            return
        resident = cls(server)
        os.register_at_fork(before=resident._let_settle, after_in_child=resident._start)
        # This one forks at any time and reaps every child, and under --check-config it just ends.
        if not lineage.is_gunicorn_master():
            resident._start()

    def __init__(self, server: Identity) -> None:
        self._rota = Rota(server)
        self._ticking: tuple[float, threading.Event] | None = None

    def _start(self) -> None:
        self._ticking = None
        threading.Thread(target=self._run, name="envhealth loop", daemon=True).start()

    def _run(self) -> None:
        time.sleep(HEAD_START)
        while True:
            habitat.renew()
            self._rota.take_turn(self._tick, schedule.INTERVAL)
            time.sleep(min(schedule.GLANCE, schedule.INTERVAL / 20))

    def _tick(self) -> None:
        self._ticking = (time.monotonic(), done := threading.Event())
        try:
            schedule.tick_once(lambda result: None)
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
