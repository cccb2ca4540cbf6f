"""The time by which the current HTTP or MCP call must answer. Other callers have none.

It is not passed on to the threads that the call starts.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ends: ContextVar[float | None] = ContextVar("envhealth deadline", default=None)


def monotonic() -> float:
    """In a host's tests, freezegun freezes `time.monotonic` for some threads and not for others."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def seconds_left() -> float | None:
    ends = _ends.get()
    return None if ends is None else max(0.0, ends - monotonic())


@contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    token = _ends.set(monotonic() + seconds)
    try:
        yield
    finally:
        _ends.reset(token)
