"""Calls that may hang, made on threads that can be left behind.

The threads are daemons: an executor's would keep the process from exiting.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from django.db import connections
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError

K = TypeVar("K")
T = TypeVar("T")

# One call at a time per resource, so that a lasting hang costs one thread, not one a tick.
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
os.register_at_fork(after_in_child=_turns.clear)

_Errands = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_idle: list[_Errands] = []
os.register_at_fork(after_in_child=_idle.clear)


class OverrunError(EnvhealthError):
    def __init__(self, seconds: float) -> None:
        super().__init__(_("no answer within %s s") % f"{seconds:.2g}")


def run(work: Callable[[], T], future: Future[T] | None = None) -> Future[T]:
    """Do `work` on this thread, and put its outcome in a future."""
    future = future or Future()
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future


def start(resource: str, work: Callable[[], T], seconds: float) -> Future[T]:
    """Begin `work`, unless an earlier call to `resource` is still under way after `seconds`."""
    future: Future[T] = Future()
    turn = _turns[resource]
    language = translation.get_language()

    def take_turn() -> None:
        if not turn.acquire(timeout=seconds):
            future.set_exception(OverrunError(seconds))
            return
        try:
            with translation.override(language):
                run(work, future)
        finally:
            turn.release()
            connections.close_all()

    threading.Thread(target=take_turn, name=f"envhealth {resource}", daemon=True).start()
    return future


def failures(futures: Mapping[K, Future[Any]], seconds: float) -> dict[K, BaseException]:
    """Wait for them all under one deadline, and return what went wrong with each that failed."""
    done = wait(futures.values(), seconds).done
    errors = {
        key: f.exception() if f in done else OverrunError(seconds) for key, f in futures.items()
    }
    return {key: error for key, error in errors.items() if error is not None}


class Budget:
    """The time that one tick may spend waiting.

    Of the 4 x TIMEOUT that a tick's process has, 2.5 go to the work and 0.5 to the last save. The
    rest is for starting and leaving Python.
    """

    def __init__(self) -> None:
        self._timeout = conf.timeout
        self._ends = time.monotonic() + 2.5 * self._timeout
        self._hung: dict[str, OverrunError] = {}

    @property
    def left(self) -> float:
        return max(0.0, self._ends - time.monotonic())

    @property
    def step(self) -> float:
        return min(self._timeout, self.left)

    def open_reserve(self) -> None:
        self._ends = max(self._ends, time.monotonic()) + 0.5 * self._timeout

    def call(self, resource: str, work: Callable[[], T]) -> T:
        """Run `work` for at most one step. A resource that has hung is not waited on again."""
        if resource in self._hung:
            raise self._hung[resource]
        if not (seconds := self.step):
            raise EnvhealthError(_("the tick ran out of time"))
        future = start(resource, work, seconds)
        if not wait([future], seconds).done:
            raise self._hung.setdefault(resource, OverrunError(seconds))
        return future.result()


def send_errand(work: Callable[[], T]) -> Future[T]:
    try:
        errands = _idle.pop()
    except IndexError:
        errands = SimpleQueue()
        threading.Thread(
            target=_serve, args=[errands], name="envhealth courier", daemon=True
        ).start()
    future: Future[T] = Future()
    errands.put((work, future))
    return future


def _serve(errands: _Errands) -> None:
    while True:
        work, future = errands.get()
        # Idle before the answer, or a caller's next errand would start a second thread.
        try:
            result = work()
        except Exception as error:
            _idle.append(errands)
            future.set_exception(error)
        else:
            _idle.append(errands)
            future.set_result(result)
