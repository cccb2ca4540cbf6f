"""Queries on the caller's connection, which may be in a transaction, or dead.

Queries on a chat turn go through `run_query`. The tick uses `tick_db.TickConnection`.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from django.db import (
    DEFAULT_DB_ALIAS,
    Error,
    InterfaceError,
    OperationalError,
    connections,
    transaction,
)
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.translation import gettext as _

from envhealth.conf import SettingError, conf, sandbox
from envhealth.infra import deadline, threads
from envhealth.infra.errors import describe

P = ParamSpec("P")
T = TypeVar("T")
D = TypeVar("D")
V = TypeVar("V", bound=Callable[..., Any])

logger = logging.getLogger("envhealth")

# On a query's own thread, the monotonic time at which it gives up.
_query_ends: ContextVar[float | None] = ContextVar("envhealth query", default=None)
# Until this monotonic time, reads under a deadline wait only briefly. See `_run_on_thread`.
_stalled_until = -math.inf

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
    Under a `deadline`, it runs on another thread, and raises OperationalError if it is too slow.
    """
    if (seconds := deadline.seconds_left()) is not None:
        return _run_on_thread(lambda: run_query(work, atomic=atomic), seconds, writes=atomic)
    connection = connections[conf.database]
    keep_tests_from(connection)
    if in_transaction(connection):
        # Without a savepoint, a failed query would abort the caller's PostgreSQL transaction.
        with transaction.atomic(conf.database):
            return work()

    _query_time_left()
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


def keep_tests_from(connection: BaseDatabaseWrapper) -> None:
    """To a test run, the live database is down."""
    if sandbox.keeps_from(connection.settings_dict):
        raise OperationalError("envhealth does not use the live database while tests run")


def optional_query(what: str, work: Callable[[], T], otherwise: D) -> T | D:
    """For database work that a turn can do without: log a failure, and return `otherwise`."""
    try:
        return work()
    except Error as error:
        logger.warning("Cannot %s: %s", what, describe(error))
        return otherwise


def explain(error: Error) -> str:
    """Why a query of ours failed, for someone who cannot see the error."""
    is_missing = getattr(error.__cause__, "sqlstate", "") in ("42P01", "42703")
    if is_missing or str(error).startswith(("no such table", "no such column")):
        return not_migrated()
    return _("The database is unavailable; try again later")


def not_migrated() -> str:
    alias = "" if conf.database == DEFAULT_DB_ALIAS else f" --database {conf.database}"
    return _("envhealth's tables are not migrated; run `%s`") % f"migrate{alias}"


def unless_misconfigured(otherwise: Callable[[], T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a write during a turn: if DATABASE or INSTANCE is wrong, log that and write nothing."""

    def decorate(write: Callable[P, T]) -> Callable[P, T]:
        @wraps(write)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return write(*args, **kwargs)
            except SettingError as error:
                logger.error("Nothing was stored: %s", describe(error))
                return otherwise()

        return guarded

    return decorate


def with_lock_timeout(work: Callable[[], T]) -> T:
    """Like an atomic `run_query`, but raise BusyError instead of waiting long for a lock."""
    connection = connections[conf.database]
    if connection.vendor != "postgresql":
        return run_query(work, atomic=True)
    shares_transaction = in_transaction(connection)

    def with_timeout() -> T:
        with connections[conf.database].cursor() as cursor:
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


def _run_on_thread(query: Callable[[], T], seconds: float, *, writes: bool) -> T:
    """A write may use all the time that is left. A read is an index lookup, and gets one TIMEOUT.

    If a read runs out of that, the database is hung or locked, and requests have queued for the
    server's threads meanwhile. So for a while, each read still tries, but gives up sooner.
    """
    global _stalled_until
    began = deadline.monotonic()
    if not writes:
        seconds = min(seconds, conf.timeout / (3 if began < _stalled_until else 1))

    def run() -> T:
        _query_ends.set(began + 0.9 * seconds)  # this leaves time to answer a COMMIT
        return query()

    try:
        return threads.run_within("query", run, seconds)
    except (OperationalError, threads.OverrunError) as error:
        if not writes and deadline.monotonic() - began >= 0.8 * conf.timeout:
            _stalled_until = deadline.monotonic() + conf.timeout
        if isinstance(error, OperationalError):
            raise
        raise OperationalError(str(error)) from None


@contextmanager
def _within_deadline(connection: BaseDatabaseWrapper, *, atomic: bool) -> Iterator[None]:
    """Pass the deadline to the server, or it could wait for a lock and write after we gave up."""
    with ExitStack() as stack:
        if (seconds := _query_time_left()) is not None:
            if connection.vendor == "postgresql":
                stack.enter_context(transaction.atomic(connection.alias))
                _set_timeout(connection, "SET LOCAL statement_timeout")
            elif connection.vendor == "sqlite":
                if atomic:
                    # SQLite's writers poll for its lock, and under load some would never get it.
                    stack.enter_context(threads.taking_turns("sqlite writer", seconds))
                _set_timeout(connection, "PRAGMA busy_timeout")
        if atomic:
            stack.enter_context(transaction.atomic(connection.alias, savepoint=False))
        yield
        _query_time_left()


def _query_time_left() -> float | None:
    """Raise if the deadline has passed."""
    if (ends := _query_ends.get()) is None:
        return None
    if (seconds := ends - deadline.monotonic()) <= 0:
        raise OperationalError("no answer in time")
    return seconds


def _set_timeout(connection: BaseDatabaseWrapper, setting: str) -> None:
    milliseconds = max(1, int((_query_time_left() or 0) * 1000))
    with connection.cursor() as cursor:
        cursor.execute(f"{setting} = {milliseconds}")
