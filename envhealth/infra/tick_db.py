"""The tick's own database connection, which it can walk away from."""

import math
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError, RefusesWritesError
from envhealth.infra.threads import Budget

T = TypeVar("T")

_SQLITE_LACKS = re.compile(r"no such (table|column): envhealth_|envhealth_\w+ has no column")
_CHECK_QUERY = """
SELECT current_setting('transaction_read_only') = 'off', current_setting('server_encoding'),
    NOT EXISTS (
        SELECT FROM unnest(%s::text[], %s::text[]) AS wanted (relation, attribute)
        WHERE NOT EXISTS (
            SELECT FROM pg_attribute
            WHERE attrelid = to_regclass(relation) AND attname = attribute
        )
    )
"""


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
            found = inspect_database(connection)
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
            if shows_no_migration(error):  # SQLite is not probed, so it shows only here
                self.unfit = DatabaseCheck(migrated=False).cause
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


class DatabaseCheck(NamedTuple):
    writable: bool = True
    encoding: str = "UTF8"
    migrated: bool = True

    @property
    def cause(self) -> str:
        """A sentence without its full stop, or nothing if the database is fit."""
        alias = "" if conf.database == DEFAULT_DB_ALIAS else f" --database {conf.database}"
        with translation.override(conf.language):
            if self.encoding != "UTF8":
                return _(
                    "The database's encoding is %(encoding)s, which cannot hold notices; "
                    "use a UTF8 database"
                ) % {"encoding": self.encoding}
            if not self.migrated:
                return _("envhealth's tables are not migrated; run `%(command)s`") % {
                    "command": f"migrate{alias}"
                }
        return ""


def inspect_database(connection: BaseDatabaseWrapper) -> DatabaseCheck:
    """On PostgreSQL this is one query, which waits for no lock on our tables."""
    wanted = [
        (model._meta.db_table, field.column)
        for model in apps.get_app_config("envhealth").get_models()
        if model._meta.managed
        for field in model._meta.concrete_fields
    ]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(_CHECK_QUERY, [list(names) for names in zip(*wanted, strict=True)])
            return DatabaseCheck(*cursor.fetchone())
        tables = {table for table, _column in wanted} & {*connection.introspection.table_names()}
        found = {
            (table, column.name)
            for table in tables
            for column in connection.introspection.get_table_description(cursor, table)
        }
    return DatabaseCheck(migrated=found.issuperset(wanted))


def shows_no_migration(error: Exception) -> bool:
    return bool(_SQLITE_LACKS.search(str(error)))
