"""Running work that may hang on a thread that the caller can abandon."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import connections
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError

K = TypeVar("K")
T = TypeVar("T")

MAX_ABANDONED = 64
SHARE_FOR = 600  # seconds after which shared work counts as hung, and is started again

_resource_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
_abandoned: defaultdict[str, set[Future[Any]]] = defaultdict(set)
_shared: dict[str, tuple[float, Future[Any]]] = {}
for _registry in (_resource_locks, _abandoned, _shared):
    os.register_at_fork(after_in_child=_registry.clear)


class OverrunError(EnvhealthError):
    """The work did not finish in time. It may still be running."""

    def __init__(self, seconds: float) -> None:
        super().__init__(_("no answer within %s s") % f"{seconds:.2g}")


def spawn(name: str, work: Callable[[], T]) -> Future[T]:
    """Run `work` on a new thread, in the caller's language, and close the connections it opens.

    The thread is a daemon. A ThreadPoolExecutor would keep the process from exiting while one of
    its threads hangs.
    """
    future: Future[T] = Future()
    language = translation.get_language()

    def run() -> None:
        try:
            with translation.override(language):
                try:
                    result = work()
                finally:
                    connections.close_all()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=run, name=f"envhealth {name}", daemon=True).start()
    return future


def spawn_exclusive(resource: str, work: Callable[[], T], seconds: float) -> Future[T]:
    """Like `spawn`, but first wait up to `seconds` for any earlier work on `resource` to end.

    So a resource that hangs for good holds one thread, and not one more for each tick.
    """

    def run() -> T:
        with taking_turns(resource, seconds):
            return work()

    return spawn(resource, run)


@contextmanager
def taking_turns(resource: str, seconds: float) -> Iterator[None]:
    """Hold this process's lock on `resource`. Raise OverrunError if it is not free in time."""
    lock = _resource_locks[resource]
    if not lock.acquire(timeout=seconds):
        raise OverrunError(seconds)
    try:
        yield
    finally:
        lock.release()


def spawn_shared(name: str, work: Callable[[], T]) -> Future[T]:
    """Like `spawn`, but if work of this name is still running, return its future instead."""
    with _resource_locks[f"starting {name}"]:
        began, future = _shared.get(name, (0, None))
        if future is None or future.done() or time.monotonic() - began > SHARE_FOR:
            _shared[name] = time.monotonic(), (future := spawn(name, work))
        return future


def run_within(name: str, work: Callable[[], T], seconds: float) -> T:
    """Run `work` on a thread, and raise OverrunError if it has not ended after `seconds`.

    While MAX_ABANDONED threads of this name still hang, it raises at once.
    """
    hanging = _abandoned[name]
    if len(hanging) >= MAX_ABANDONED:
        raise OverrunError(seconds)
    future = spawn(name, work)
    try:
        return result(future, seconds)
    finally:
        hanging.add(future)
        future.add_done_callback(hanging.discard)


def result(future: Future[T], seconds: float) -> T:
    if not wait([future], seconds).done:
        raise OverrunError(seconds)
    return future.result()


def failures(futures: Mapping[K, Future[Any]], seconds: float) -> dict[K, BaseException]:
    """Wait at most `seconds` for all the futures. Return the error of each one that failed."""
    done = wait(futures.values(), seconds).done
    errors = {
        key: f.exception() if f in done else OverrunError(seconds) for key, f in futures.items()
    }
    return {key: error for key, error in errors.items() if error is not None}


class Budget:
    """The time that one tick may spend waiting.

    A tick's process must exit within 4 x TIMEOUT. Of that, 2.5 are for the work, 0.5 for the last
    save, and the rest for starting and stopping Python.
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
        """The longest that one call may take."""
        return min(self._timeout, self.left)

    @property
    def for_sending(self) -> float:
        """How long pushes and the heartbeat may still take. The rest is for the database."""
        return max(0.0, self.left - 0.25 * self._timeout)

    def extend_for_save(self) -> None:
        self._ends = max(self._ends, time.monotonic()) + 0.5 * self._timeout

    def call(self, resource: str, work: Callable[[], T]) -> T:
        """Run `work` on a thread for at most one step.

        After one timeout, `resource` fails at once.
        """
        if resource in self._hung:
            raise self._hung[resource]
        if not (seconds := self.step):
            raise EnvhealthError(_("the tick ran out of time"))
        future = spawn_exclusive(resource, work, seconds)
        if not wait([future], seconds).done:
            raise self._hung.setdefault(resource, OverrunError(seconds))
        return future.result()
