"""Daemon threads that are used again, for quick calls that may hang.

A socket's timeout bounds neither a name look-up nor a series of replies; leaving a thread does.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Errands = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_idle: list[_Errands] = []
os.register_at_fork(after_in_child=_idle.clear)


def send(work: Callable[[], T]) -> Future[T]:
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
