"""Ticks every five minutes, where there is no cron."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db import close_old_connections

from envhealth.errors import describe
from envhealth.tick.result import TickResult
from envhealth.tick.run import Tick, logged

INTERVAL = 300

logger = logging.getLogger("envhealth")


def keep_ticking(stop: threading.Event, report: Callable[[TickResult], object]) -> None:
    """The caller has run the first tick. No failure ends the loop, and no slow tick delays it."""
    spent = 0.0
    while not stop.wait(max(0.0, INTERVAL - spent)):
        began = time.monotonic()
        close_old_connections()  # as before a request: signal receivers use this thread's own
        try:
            report(logged(Tick(scheduled=True).run()))
        except Exception as error:
            logger.error("The tick failed: %s", describe(error))
        spent = time.monotonic() - began


@contextmanager
def until_interrupted() -> Iterator[None]:
    """End the block quietly on Ctrl-C or SIGTERM. A tick may be cut short at any point."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
