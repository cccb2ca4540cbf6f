"""Waiting for descriptors, which may have numbers too high for `select.select`."""

import select
from collections.abc import Iterable


def readable(descriptors: Iterable[int], seconds: float | None) -> list[int]:
    """Those that have data or have ended, after waiting for the first for at most `seconds`."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    timeout = None if seconds is None else max(0.0, seconds) * 1000
    return [descriptor for descriptor, _ in poll.poll(timeout)]
