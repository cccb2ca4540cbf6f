"""The tick's own database connection, which it can walk away from."""

import math
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

from django.db import Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.threads import Budget
from envhealth.servers import RefusesWritesError, fitness

T = TypeVar("T")


class Session:
    """Opened anew for each tick, so that the probe proves that the server takes connections.

    It is apart from the caller's connection: a notice must not be rolled back with a request.
    """

    def __init__(self) -> None:
        self.unfit = ""  # why the database cannot hold the inbox, as far as this tick has seen
        self._alias = conf.database
        self._in_use = threading.Lock()
        self._closed = False

    def probe(self) -> str:
        if connections[self._alias].vendor != "postgresql":
            return "not_configured"
        with self._using() as connection:
            found = fitness.examine(connection)
        self.unfit = found.cause
        if not found.writable:
            with translation.override(conf.language):
                raise RefusesWritesError(_("it is read-only"))
        return "connected"

    def run(self, work: Callable[[], T], budget: Budget) -> T:
        """Do ORM work in one transaction, within one step of the budget."""
        try:
            return self._run(work, budget)
        except Error as error:
            if fitness.shows_no_migration(error):  # SQLite is not probed, so it shows only here
                self.unfit = fitness.Fitness(migrated=False).cause
            raise

    def _run(self, work: Callable[[], T], budget: Budget) -> T:
        callers = connections[self._alias]
        if callers.vendor == "sqlite" and (callers.in_atomic_block or callers.is_in_memory_db()):  # type: ignore[attr-defined]
            # A second connection would wait for the caller's, or see another database.
            with transaction.atomic(self._alias):
                return work()
        # The server gives up first, or its backend would wait on a lock after we have left.
        milliseconds = max(1, int(budget.step * 900))

        def transact() -> T:
            with self._using() as connection, transaction.atomic(self._alias):
                if connection.vendor == "postgresql":
                    with connection.cursor() as cursor:
                        cursor.execute(f"SET LOCAL statement_timeout = {milliseconds}")
                result = work()
                self._ensure_open()
                return result

        return budget.call("database", transact)

    def close(self) -> None:
        self._closed = True
        if "_connection" not in vars(self) or self._close_if_idle():
            return
        # A thread is stuck on the socket. Closing the connection under it would not be safe;
        # shutting the socket down wakes it, and it closes the connection itself.
        with suppress(Exception):
            descriptor = os.dup(self._connection.connection.fileno())
            with socket.socket(fileno=descriptor) as stuck:
                stuck.shutdown(socket.SHUT_RDWR)

    @cached_property
    def _connection(self) -> BaseDatabaseWrapper:
        connection = connections.create_connection(self._alias)
        options = dict(connection.settings_dict["OPTIONS"])
        if connection.vendor == "postgresql":
            options.pop("pool", None)
            options["connect_timeout"] = _connect_timeout(connection.settings_dict)
        elif connection.vendor == "sqlite":
            options["timeout"] = conf.timeout * 0.9
        connection.settings_dict = {
            **connection.settings_dict,
            "AUTOCOMMIT": True,
            "OPTIONS": options,
        }
        connection.inc_thread_sharing()
        return connection

    @contextmanager
    def _using(self) -> Iterator[BaseDatabaseWrapper]:
        """Make the session's connection the one that the ORM uses on this thread."""
        try:
            with self._in_use:
                self._ensure_open()
                callers, connections[self._alias] = connections[self._alias], self._connection
                try:
                    yield self._connection
                finally:
                    connections[self._alias] = callers
        finally:
            if self._closed:
                self._close_if_idle()

    def _ensure_open(self) -> None:
        if self._closed:
            raise EnvhealthError("the tick has moved on")

    def _close_if_idle(self) -> bool:
        if not self._in_use.acquire(blocking=False):
            return False
        try:
            with suppress(Error):
                self._connection.close()
        finally:
            self._in_use.release()
        return True


def _connect_timeout(database: dict[str, Any]) -> int:
    """It is for each host in turn, so one that hangs must leave time for the next."""
    options = database["OPTIONS"]
    hosts = database["HOST"] or options.get("host") or os.environ.get("PGHOST", "")
    ours = math.ceil(conf.timeout / len(str(hosts).split(",")))
    theirs = float(options.get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT") or 0)
    return min(ours, math.ceil(theirs)) if theirs > 0 else ours
