"""Answering an HTTP or MCP call within 2 x TIMEOUT, whatever hangs or is locked.

The call runs under a `deadline`. Each step that may hang, such as a query or a host's section,
runs on a thread of its own and is given up in time, so that the call can answer without it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db import connections

from envhealth.conf import conf
from envhealth.infra import db, deadline, threads

T = TypeVar("T")

# Multiples of TIMEOUT: the deadline for the steps, and the wait for the whole call.
FOR_STEPS, FOR_CALL = 1.7, 1.85


def answer(name: str, work: Callable[[], T]) -> T:
    """Return what `work` returns. Raise OverrunError if even the deadline does not end it."""
    if conf.fatal_errors():
        return work()  # it has no store to wait for
    connection: Any = connections[conf.database]
    in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    if in_memory or db.in_transaction(connection):
        return work()  # another thread would not see the caller's data

    def under_deadline() -> T:
        with deadline.limited_to(FOR_STEPS * conf.timeout):
            return work()

    return threads.run_within(f"call {name}", under_deadline, FOR_CALL * conf.timeout)
