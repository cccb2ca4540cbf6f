"""The tick's own database connection, which it can abandon if the server hangs."""

import math
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.apps import apps
from django.db import Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.translation import gettext as _

from envhealth.conf import conf, sandbox
from envhealth.infra.db import keep_tests_from, not_migrated
from envhealth.infra.errors import EnvhealthError, RefusesWritesError
from envhealth.infra.threads import Budget

T = TypeVar("T")


_CHECK_QUERY = """
SELECT current_setting('transaction_read_only') = 'off', current_setting('server_encoding'),
    ARRAY(
        SELECT attrelid::regclass || ' ' || attname FROM pg_attribute WHERE attrelid IN ({tables})
    )
"""


class TickConnection:
    """A new connection for each tick, so that the probe shows that the server accepts connections.

    It is separate from the caller's connection, so that a notice is not rolled back with a request.
    """

    def __init__(self) -> None:
        self.unusable = ""  # why the database cannot hold the inbox, once a check has found that
        self._alias = conf.database
        self._in_use = threading.Lock()
        self._closed = False

    def probe(self) -> str:
        if connections[self._alias].vendor != "postgresql":
            return "not_configured"
        with self._using() as connection:
            found = inspect_database(connection)
        self.unusable = found.cause
        if not found.writable:
            raise RefusesWritesError(_("it is read-only"))
        return "connected"

    def run(self, work: Callable[[], T], budget: Budget) -> T:
        """Run ORM work in one transaction, within one step of the budget."""
        callers = connections[self._alias]
        keep_tests_from(callers)
        if callers.in_atomic_block and sandbox.current():  # so that a TestCase rolls our rows back
            with transaction.atomic(self._alias):
                return work()
        if callers.vendor == "sqlite" and (callers.in_atomic_block or callers.is_in_memory_db()):  # type: ignore[attr-defined]
            # A second connection would wait for the caller's lock, or see another database.
            return self._transact(callers, work, budget.step)
        seconds = budget.step

        def on_own_connection() -> T:
            with self._using() as connection:
                return self._transact(connection, work, seconds)

        return budget.call("database", on_own_connection)

    def close(self) -> None:
        self._closed = True
        if "_connection" not in vars(self) or self._close_if_idle():
            return
        # A thread is blocked on the socket, so closing the connection here is not safe. Shutting
        # the socket down wakes that thread, which then closes the connection.
        with suppress(Exception):
            descriptor = os.dup(self._connection.connection.fileno())
            with socket.socket(fileno=descriptor) as stuck:
                stuck.shutdown(socket.SHUT_RDWR)

    def _transact(
        self, connection: BaseDatabaseWrapper, work: Callable[[], T], seconds: float
    ) -> T:
        try:
            with transaction.atomic(self._alias):
                if connection.vendor == "postgresql":
                    # The server must give up before we do, or it would go on waiting for a lock.
                    milliseconds = max(1, int(seconds * 900))
                    with connection.cursor() as cursor:
                        cursor.execute(f"SET LOCAL statement_timeout = {milliseconds}")
                result = work()
                self._ensure_open()  # roll back if the tick has given up on this work
                return result
        except Error as error:
            # SQLite is not probed, so inspect it now. Locks and disk faults have other codes.
            if getattr(error.__cause__, "sqlite_errorname", None) == "SQLITE_ERROR":
                self.unusable = inspect_database(connection).cause
            raise

    @cached_property
    def _connection(self) -> BaseDatabaseWrapper:
        connection = connections.create_connection(self._alias)
        options = dict(connection.settings_dict["OPTIONS"])
        if connection.vendor == "postgresql":
            options.pop("pool", None)
            options["connect_timeout"] = _connect_timeout(connection.settings_dict)
        elif connection.vendor == "sqlite":
            options["timeout"] = conf.timeout * 0.9
        own = {"AUTOCOMMIT": True, "OPTIONS": options}
        connection.settings_dict = {**connection.settings_dict, **own}
        connection.inc_thread_sharing()
        return connection

    @contextmanager
    def _using(self) -> Iterator[BaseDatabaseWrapper]:
        """Make the ORM use this connection on the current thread."""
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
            raise EnvhealthError("the tick stopped waiting for the database")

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
    """libpq applies the timeout to each host in turn, so divide TIMEOUT between the hosts."""
    options = database["OPTIONS"]
    hosts = database["HOST"] or options.get("host") or os.environ.get("PGHOST", "")
    ours = math.ceil(conf.timeout / len(str(hosts).split(",")))
    theirs = float(options.get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT") or 0)
    return min(ours, math.ceil(theirs)) if theirs > 0 else ours


class DatabaseCheck(NamedTuple):
    """Whether a database that answers can also hold the inbox."""

    writable: bool = True
    encoding: str = "UTF8"
    migrated: bool = True

    @property
    def cause(self) -> str:
        """What is wrong, as a sentence without a full stop. Empty if nothing is."""
        if self.encoding != "UTF8":
            text = _(
                "The database's encoding is %s, which cannot hold notices; use a UTF8 database"
            )
            return text % self.encoding
        return "" if self.migrated else not_migrated()


def inspect_database(connection: BaseDatabaseWrapper) -> DatabaseCheck:
    """Check the encoding and our tables. On PostgreSQL this is one query, and takes no lock."""
    models = [m for m in apps.get_app_config("envhealth").get_models() if m._meta.managed]
    wanted = {f"{m._meta.db_table} {f.column}" for m in models for f in m._meta.concrete_fields}
    tables = {model._meta.db_table for model in models}
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            query = _CHECK_QUERY.format(tables=", ".join(["to_regclass(%s)"] * len(tables)))
            cursor.execute(query, sorted(tables))
            writable, encoding, found = cursor.fetchone()
            return DatabaseCheck(writable, encoding, wanted.issubset(found))
        found = {
            f"{table} {column.name}"
            for table in tables & {*connection.introspection.table_names()}
            for column in connection.introspection.get_table_description(cursor, table)
        }
    return DatabaseCheck(migrated=wanted.issubset(found))
