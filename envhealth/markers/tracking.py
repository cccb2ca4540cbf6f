"""`track`, with which a host records whether its calls and jobs succeed."""

import inspect
import logging
import math
import re
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from datetime import timedelta
from functools import wraps
from typing import Any, Self, TypeVar, cast

from asgiref.sync import iscoroutinefunction

from envhealth.core.calls import Outcome
from envhealth.core.marker import MAX_CAUSE
from envhealth.core.text import shorten
from envhealth.infra import clock
from envhealth.infra.errors import InvalidInputError, describe, mask_first_line
from envhealth.markers import outcomes

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_EVERY = timedelta(days=366)
LOG_EVERY = 60  # seconds between two log records about an outcome that cannot be stored

logger = logging.getLogger("envhealth")
_logged_at: dict[str, float] = {}


def track(name: str, *, every: timedelta | None = None) -> "Tracker":
    """Record whether a block raises. Use it with `with` or `async with`, or as a decorator.

    With `every`, the name is also overdue if nothing has succeeded for that long.
    """
    if not (isinstance(name, str) and re.fullmatch(outcomes.NAME_PATTERN, name)):
        wanted = "must be an ASCII letter and up to 32 letters, digits, _ . or -"
        raise InvalidInputError("name", f"{wanted}, not {shorten(repr(name), 60)}.")
    if every is None:
        return Tracker(name, 0)
    if not (isinstance(every, timedelta) and timedelta(0) < every <= LONGEST_EVERY):
        wanted = "must be a timedelta above zero and at most 366 days"
        raise InvalidInputError("every", f"{wanted}, not {shorten(repr(every), 60)}.")
    return Tracker(name, math.ceil(every.total_seconds()))


class Tracker:
    """It keeps nothing about a call, so one tracker may be used by many threads at once."""

    def __init__(self, name: str, every: int) -> None:
        self._name = name
        self._every = every

    def __enter__(self) -> Self:
        # So that a job becomes overdue even if its very first run never ends.
        if self._every:
            self._store(is_start=True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.record(None)
        elif isinstance(error, Exception) and not isinstance(error, CancelledError):
            self._store(error=_summary(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInputError("track", "cannot decorate a generator; use `with` inside it.")

        @wraps(function)
        def tracked(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @wraps(function)
        async def tracked_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast("F", tracked_async if iscoroutinefunction(function) else tracked)

    def record(self, failure: str | None) -> bool:
        """Record a success, or a failure with this message. Return whether it was stored."""
        return self._store(error="" if failure is None else mask_first_line(failure) or "error")

    def _store(self, *, error: str = "", is_start: bool = False) -> bool:
        try:
            if not (is_start and outcomes.exists(self._name)):
                outcome = Outcome(clock.now(), shorten(error, MAX_CAUSE), self._every, is_start)
                outcomes.add(self._name, outcome)
        except Exception as problem:
            _log(self._name, describe(problem))
            return False
        return True


def _summary(error: Exception) -> str:
    try:
        message = mask_first_line(str(error))
    except Exception:  # the host's own exception must get through, whatever its __str__ does
        message = ""
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def _log(name: str, cause: str) -> None:
    if abs(time.monotonic() - _logged_at.get(cause, -math.inf)) >= LOG_EVERY:
        _logged_at[cause] = time.monotonic()
        logger.warning("Cannot store an outcome of %s in HOME: %s", name, cause)
