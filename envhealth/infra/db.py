"""Queries on the caller's connection, which may be in a transaction, or dead.

Queries on a chat turn go through `run_query`. The tick uses `tick_db.TickConnection`.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db import Error, InterfaceError, OperationalError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from envhealth.conf import conf
from envhealth.infra.errors import describe

T = TypeVar("T")
D = TypeVar("D")
V = TypeVar("V", bound=Callable[..., Any])

logger = logging.getLogger("envhealth")

# The monotonic time at which queries give up. Set it only on a thread that envhealth started.
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)

# Shorter than PostgreSQL's deadlock_timeout, and much longer than our own transactions.
LOCK_TIMEOUT = "500ms"
# The SQLSTATEs of a lock timeout, a deadlock and a serialization failure.
LOCK_ERRORS = ("55P03", "40P01", "40001")
SET_LOCK_TIMEOUT = "SELECT current_setting('lock_timeout'), set_config('lock_timeout', %s, true)"


class BusyError(OperationalError):
    """Another transaction has locked the rows. Nothing was written."""


def run_query(work: Callable[[], T], *, atomic: bool = False) -> T:
    """Run `work`, and run it again on a new connection if the old one turns out to be dead.

    `work` must be safe to repeat, or `atomic`. If it fails, the caller's transaction stays usable.
    """
    connection = connections[conf.database]
    if in_transaction(connection):
        # Without a savepoint, a failed query would abort the caller's PostgreSQL transaction.
        with transaction.atomic(conf.database):
            return work()

    _seconds_left()
    if pool := getattr(connection, "pool", None):
        connection.ensure_connection()
    old = connection.connection
    may_repeat = old is not None
    while True:
        try:
            with _within_deadline(connection, atomic=atomic):
                result = work()
                may_repeat = False  # a COMMIT that fails may still have been applied
            return result
        except (InterfaceError, OperationalError):
            # Outside a request, Django would keep a dead connection for good.
            if connection.connection and not connection.is_usable():
                connection.close()
            if connection.connection is old or not may_repeat:
                raise
        may_repeat = False
        if pool:
            pool.check()  # its other connections have probably died too


def optional_query(what: str, work: Callable[[], T], otherwise: D) -> T | D:
    """For database work that a turn can do without: log a failure, and return `otherwise`."""
    try:
        return work()
    except Error as error:
        logger.warning("Cannot %s: %s", what, describe(error))
        return otherwise


def with_lock_timeout(work: Callable[[], T]) -> T:
    """Like an atomic `run_query`, but raise BusyError instead of waiting long for a lock."""
    connection = connections[conf.database]
    if connection.vendor != "postgresql":
        return run_query(work, atomic=True)
    shares_transaction = in_transaction(connection)

    def with_timeout() -> T:
        with connection.cursor() as cursor:
            cursor.execute(SET_LOCK_TIMEOUT, [LOCK_TIMEOUT])
            usual, _ = cursor.fetchone()
            result = work()
            if shares_transaction:  # SET LOCAL would last until the caller's transaction ends
                cursor.execute(SET_LOCK_TIMEOUT, [usual])
        return result

    try:
        return run_query(with_timeout, atomic=True)
    except OperationalError as error:
        cause = error.__cause__
        if getattr(cause, "sqlstate", getattr(cause, "pgcode", None)) in LOCK_ERRORS:
            raise BusyError("another transaction holds the rows") from error
        raise


def in_transaction(connection: BaseDatabaseWrapper) -> bool:
    if connection.connection is None:
        return connection.in_atomic_block or not connection.settings_dict["AUTOCOMMIT"]
    return connection.in_atomic_block or not connection.autocommit


@contextmanager
def savepoints() -> Iterator[None]:
    """Set a savepoint in every open transaction, around host code that may query any database."""
    with ExitStack() as stack:
        for connection in connections.all(initialized_only=True):
            if connection.connection and in_transaction(connection):
                stack.enter_context(transaction.atomic(connection.alias))
        yield


@contextmanager
def closing_connections() -> Iterator[None]:
    """Close the connections that the block opens. Outside a request, Django would not."""
    already_open = [c for c in connections.all(initialized_only=True) if c.connection]
    try:
        yield
    finally:
        for connection in connections.all(initialized_only=True):
            if connection not in already_open:
                connection.close()


def never_atomic(view: V) -> V:
    """Exempt a view from ATOMIC_REQUESTS on every database."""
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return view


@contextmanager
def _within_deadline(connection: BaseDatabaseWrapper, *, atomic: bool) -> Iterator[None]:
    """Pass the deadline to the server, or it could wait for a lock and write after we gave up."""
    with ExitStack() as stack:
        if (seconds := _seconds_left()) is not None:
            milliseconds = max(1, int(seconds * 1000))
            if connection.vendor == "postgresql":
                stack.enter_context(transaction.atomic(connection.alias))
                _execute(connection, f"SET LOCAL statement_timeout = {milliseconds}")
            elif connection.vendor == "sqlite":
                _execute(connection, f"PRAGMA busy_timeout = {milliseconds}")
        if atomic:
            stack.enter_context(transaction.atomic(connection.alias, savepoint=False))
        yield
        _seconds_left()


def _seconds_left() -> float | None:
    """Raise if the deadline has passed."""
    if (ends := deadline.get()) is None:
        return None
    if (seconds := ends - time.monotonic()) <= 0:
        raise OperationalError("no answer in time")
    return seconds


def _execute(connection: BaseDatabaseWrapper, statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
