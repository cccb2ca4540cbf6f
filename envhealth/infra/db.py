"""Queries on the caller's connection, which may be in a transaction or have outlived its server."""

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

# The monotonic time at which our queries give up. Set it only on a thread of our own.
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)

# Below PostgreSQL's deadlock_timeout, and far above what our own transactions take.
LOCK_TIMEOUT = "500ms"
# A lock timeout, a deadlock, and a conflict under a stricter isolation level.
LOCK_ERRORS = ("55P03", "40P01", "40001")
SET_LOCK_TIMEOUT = "SELECT current_setting('lock_timeout'), set_config('lock_timeout', %s, true)"


def retrying(work: Callable[[], T], *, atomic: bool = False) -> T:
    """Do work, and do it again on a new connection if the old one turns out to be dead.

    It must be safe to repeat, or `atomic`. A failure leaves the caller's transaction as it was.
    """
    connection = connections[conf.database]
    if in_transaction(connection):
        # On PostgreSQL, a failed query aborts the whole transaction unless a savepoint holds it.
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


def attempt(what: str, work: Callable[[], T], otherwise: D) -> T | D:
    """For work that a turn can do without. If the database fails, that is logged."""
    try:
        return work()
    except Error as error:
        logger.warning("Cannot %s: %s", what, describe(error))
        return otherwise


def in_transaction(connection: BaseDatabaseWrapper) -> bool:
    if connection.connection is None:
        return connection.in_atomic_block or not connection.settings_dict["AUTOCOMMIT"]
    return connection.in_atomic_block or not connection.autocommit


@contextmanager
def contained() -> Iterator[None]:
    """A savepoint in every open transaction, around host code that may query any database."""
    with ExitStack() as savepoints:
        for connection in connections.all(initialized_only=True):
            if connection.connection and in_transaction(connection):
                savepoints.enter_context(transaction.atomic(connection.alias))
        yield


@contextmanager
def tidily() -> Iterator[None]:
    """Close the connections that the block opens, for a thread on which no request ends."""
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
    """The server is told the deadline too, or it would wait on a lock and write after we left."""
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


class BusyError(OperationalError):
    """Another transaction holds what we need. Nothing was written."""


def with_lock_timeout(work: Callable[[], T]) -> T:
    """Do work in one transaction, or raise BusyError rather than wait long for another."""
    connection = connections[conf.database]
    if connection.vendor != "postgresql":
        return retrying(work, atomic=True)
    shares_transaction = in_transaction(connection)

    def attempt() -> T:
        with connection.cursor() as cursor:
            cursor.execute(SET_LOCK_TIMEOUT, [LOCK_TIMEOUT])
            usual, _ = cursor.fetchone()
            result = work()
            if shares_transaction:  # a local setting outlives its savepoint
                cursor.execute(SET_LOCK_TIMEOUT, [usual])
        return result

    try:
        return retrying(attempt, atomic=True)
    except OperationalError as error:
        cause = error.__cause__
        if getattr(cause, "sqlstate", getattr(cause, "pgcode", None)) in LOCK_ERRORS:
            raise BusyError("another transaction holds the rows") from error
        raise
