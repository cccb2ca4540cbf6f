"""Ticks every five minutes, where there is no cron."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db import close_old_connections

from envhealth.infra.errors import describe
from envhealth.markers import habitat
from envhealth.tick.result import TickResult
from envhealth.tick.run import Tick, logged

INTERVAL = 300
GLANCE = 5  # a wiped HOME is noticed within this, and so before a tick from elsewhere is likely

logger = logging.getLogger("envhealth")


def keep_ticking(
    stop: threading.Event,
    report: Callable[[TickResult], object],
    prepare: Callable[[], object] = lambda: None,
) -> None:
    """The caller has run the first tick. No failure ends the loop, and no slow tick delays it."""
    spent = 0.0
    while not _watch(stop, INTERVAL - spent):
        began = time.monotonic()
        prepare()
        tick_once(report)
        spent = time.monotonic() - began


def tick_once(report: Callable[[TickResult], object]) -> None:
    try:
        close_old_connections()  # as before a request: signal receivers use this thread's own
        report(logged(Tick(scheduled=True).run()))
    except Exception as error:
        logger.error("The tick failed: %s", describe(error))


def _watch(stop: threading.Event, seconds: float) -> bool:
    """Wait, and keep the habitat registered meanwhile. Return whether to stop."""
    glances = max(1, math.ceil(seconds / GLANCE))
    habitat.renew()
    for _ in range(glances):
        if stop.wait(max(0.0, seconds / glances)):
            return True
        habitat.renew()
    return False


@contextmanager
def until_interrupted() -> Iterator[None]:
    """End the block quietly on Ctrl-C or SIGTERM. A tick may be cut short at any point."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
