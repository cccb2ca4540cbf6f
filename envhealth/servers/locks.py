"""Writing rows that a host's transaction may hold for the whole of a request."""

from collections.abc import Callable
from typing import TypeVar

from django.db import OperationalError, connections

from envhealth.conf import conf
from envhealth.infra.db import in_transaction, retrying

T = TypeVar("T")

# Below PostgreSQL's deadlock_timeout, and far above what our own transactions take.
PATIENCE = "500ms"
# A lock timeout, a deadlock, and a conflict under a stricter isolation level.
CONTENDED = ("55P03", "40P01", "40001")
SET_TIMEOUT = "SELECT current_setting('lock_timeout'), set_config('lock_timeout', %s, true)"


class BusyError(OperationalError):
    """Another transaction holds what we need. Nothing was written."""


def impatiently(work: Callable[[], T]) -> T:
    """Do work in one transaction, or raise BusyError rather than wait long for another."""
    connection = connections[conf.database]
    if connection.vendor != "postgresql":
        return retrying(work, atomic=True)
    shares_transaction = in_transaction(connection)

    def attempt() -> T:
        with connection.cursor() as cursor:
            cursor.execute(SET_TIMEOUT, [PATIENCE])
            usual, _ = cursor.fetchone()
            result = work()
            if shares_transaction:  # a local setting outlives its savepoint
                cursor.execute(SET_TIMEOUT, [usual])
        return result

    try:
        return retrying(attempt, atomic=True)
    except OperationalError as error:
        cause = error.__cause__
        if getattr(cause, "sqlstate", getattr(cause, "pgcode", None)) in CONTENDED:
            raise BusyError("another transaction holds the rows") from error
        raise
