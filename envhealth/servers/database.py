"""Queries on the caller's connection, which may have outlived its server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connections, transaction

from envhealth.conf import conf

T = TypeVar("T")
V = TypeVar("V", bound=Callable[..., Any])


@contextmanager
def recovering() -> Iterator[None]:
    """Drop a connection that has died. Outside a request, Django would keep it for good."""
    try:
        yield
    except (InterfaceError, OperationalError):
        connection = connections[conf.database]
        if connection.connection and not connection.in_atomic_block and not connection.is_usable():
            connection.close()
        raise


def retrying(work: Callable[[], T]) -> T:
    """Do work that is safe to repeat, on a new connection if the old one turns out to be dead."""
    connection = connections[conf.database]
    if connection.in_atomic_block or (connection.connection and not connection.get_autocommit()):
        # On PostgreSQL, a failed query aborts the host's transaction unless a savepoint holds it.
        with transaction.atomic(conf.database):
            return work()
    was_open = connection.connection is not None
    try:
        with recovering():
            return work()
    except (InterfaceError, OperationalError):
        if not was_open or connection.connection is not None:
            raise
    with recovering():
        return work()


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
