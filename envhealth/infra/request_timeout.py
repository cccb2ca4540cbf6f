"""Answers for HTTP and MCP within 2 x TIMEOUT, whatever hangs or is locked.

A call runs on a thread that can be left behind. If it overruns, it is made again with the database
counted as unavailable, which a prompt or a context can do without.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, TypeVar

from django.db import connections

from envhealth.conf import conf
from envhealth.infra import db
from envhealth.infra.threads import OverrunError, spawn

T = TypeVar("T")

# Shares of TIMEOUT: the usual wait, the wait just after an overrun, and the one without a database.
USUAL, RETRY, LAST = 1.3, 0.5, 0.5
FOR_QUERIES = 0.9  # of a wait, so that a COMMIT has time to be answered
MAX_THREADS = 64


def answer(name: str, work: Callable[[], T]) -> T:
    """What `work` returns or raises, or else OverrunError. `name` tells kinds of call apart."""
    connection: Any = connections[conf.database]
    in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    if in_memory or db.in_transaction(connection):
        return work()  # another thread would not see the caller's data
    calls = _calls(name)
    future = calls.with_database(work) or calls.without_database(work)
    if future is None:
        raise OverrunError(2 * conf.timeout)
    return future.result()


class _Calls:
    """One kind of call. Its methods return None if the work did not end in time."""

    overran_at = -math.inf  # shared by all kinds of call

    def __init__(self) -> None:
        self._answered_at = -math.inf
        self._retrying = threading.Lock()
        self._threads = threading.Semaphore(MAX_THREADS)
        self._last_threads = threading.Semaphore(MAX_THREADS)

    def with_database(self, work: Callable[[], T]) -> Future[T] | None:
        if _Calls.overran_at <= max(self._answered_at, time.monotonic() - conf.timeout):
            future, overran = self._try(work, USUAL)
            if overran:
                _Calls.overran_at = time.monotonic()
            return future
        # Requests have queued for a server's threads meanwhile. So until this kind of call has
        # worked again, only one at a time waits for the database, and briefly.
        if not self._retrying.acquire(blocking=False):
            return None
        try:
            return self._try(work, RETRY)[0]
        finally:
            self._retrying.release()

    def without_database(self, work: Callable[[], T]) -> Future[T] | None:
        return _run(work, self._last_threads, LAST * conf.timeout, 0)

    def _try(self, work: Callable[[], T], share: float) -> tuple[Future[T] | None, bool]:
        """Also says whether the database's time ran out, which the work may have got over."""
        began, seconds = time.monotonic(), share * conf.timeout
        future = _run(work, self._threads, seconds, FOR_QUERIES * seconds)
        # The site's connections give up by themselves after one TIMEOUT.
        overran = time.monotonic() - began >= FOR_QUERIES * min(seconds, conf.timeout)
        if future and not overran:
            self._answered_at = time.monotonic()
        return future, overran


@cache
def _calls(name: str) -> _Calls:
    return _Calls()


os.register_at_fork(after_in_child=_calls.cache_clear)


def _run(
    work: Callable[[], T], slots: threading.Semaphore, seconds: float, for_queries: float
) -> Future[T] | None:
    if not slots.acquire(blocking=False):
        return None
    ends = time.monotonic() + for_queries

    def run() -> T:
        db.deadline.set(ends)
        try:
            return work()
        finally:
            slots.release()

    future = spawn("answer", run)
    return future if wait([future], seconds).done else None
