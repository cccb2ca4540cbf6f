"""`track`, with which a host records whether its calls and jobs succeed."""

import asyncio
import inspect
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import reduce, wraps
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction
from django.utils import translation

from envhealth.conf import conf
from envhealth.core.observation import as_cause
from envhealth.core.text import quoted
from envhealth.infra import clock, validate
from envhealth.infra.errors import InvalidInputError, describe, mask_first_line, summary
from envhealth.markers.calls import jobs, outcomes, sentences
from envhealth.markers.calls.rules import Outcome
from envhealth.markers.processes import system
from envhealth.markers.processes.sentences import of_exit

F = TypeVar("F", bound=Callable[..., Any])
Errors = type[BaseException] | tuple[type[BaseException], ...]

LOG_EVERY = 60  # seconds between two log records about an outcome that cannot be stored
TIMED_OUT_AFTER = 20  # seconds. A call that is cancelled sooner was probably no longer wanted.
# Where exceptions keep the HTTP status: in the model SDKs, httpx and requests, aiohttp, urllib and
# Google's SDK, and botocore.
STATUS_PATHS = (
    "status_code",
    "response.status_code",
    "status",
    "code",
    "response.ResponseMetadata.HTTPStatusCode",
)

logger = logging.getLogger("envhealth")
_logged_at: dict[str, float] = {}


def track(name: str, *, every: timedelta | None = None, ignore: Errors = ()) -> "Tracker":
    """Record whether a block raises. Use it with `with` or `async with`, or as a decorator.

    With `every`, the name is a job that should run at least that often. The exceptions in `ignore`
    count as neither a success nor a failure.
    """
    validate.name(name, outcomes.NAME_LENGTH)
    is_interval = isinstance(every, timedelta) and timedelta(0) < every <= jobs.LONGEST
    if not (every is None or is_interval):
        wanted = "must be a timedelta above zero and at most 366 days"
        raise InvalidInputError("every", f"{wanted}, not {quoted(every)}.")
    kinds = tuple(ignore) if isinstance(ignore, list | tuple) else (ignore,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise InvalidInputError("ignore", "must be an exception class, or a tuple of them.")
    return Tracker(name, math.ceil(every.total_seconds()) if every else 0, kinds)


@dataclass
class Tracker:
    """One tracker may be used by many threads and tasks at once."""

    name: str
    every: int = 0
    ignore: Errors = ()
    _open: list["Call"] = field(default_factory=list)

    def __enter__(self) -> "Call":
        self._open.append(call := Call(self))
        return call

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A generator may leave its block on another thread or task than it entered it on.
        owner, calls = _owner(), self._open[::-1]
        self._open.remove(call := next((c for c in calls if c.owner is owner), calls[0]))
        call.end(error)

    async def __aenter__(self) -> "Call":
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInputError("track", "cannot decorate a generator; use `with` inside it.")

        @wraps(function)
        def tracked(*args: Any, **kwargs: Any) -> Any:
            call = Call(self)
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                call.end(error)
                raise
            if isinstance(result, asyncio.Future):  # it runs already, and the caller may cancel it
                result.add_done_callback(call.end_with)
            elif inspect.isawaitable(result):
                return call.end_after(result)
            else:
                call.end(None)
            return result

        @wraps(function)
        async def tracked_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast("F", tracked_async if iscoroutinefunction(function) else tracked)

    def record(self, failure: str | None, http_status: int = 0) -> bool:
        """Record a success, or a failure with this message. Return whether it was stored."""
        error = "" if failure is None else as_cause(mask_first_line(failure)) or "error"
        return self.store(error=error, http_status=http_status)

    def store(self, **fields: Any) -> bool:
        try:
            process = system.this_one() if fields.get("is_start") else ""
            outcome = Outcome(clock.now(), every=self.every, process=process, **fields)
            outcomes.add(self.name, outcome, jobs.names)
        except Exception as problem:
            cause = describe(problem)
            if abs(time.monotonic() - _logged_at.get(cause, -math.inf)) >= LOG_EVERY:
                _logged_at[cause] = time.monotonic()
                logger.warning("Cannot store an outcome of %s in HOME: %s", self.name, cause)
            return False
        return True


class Call:
    """One call, or one run of a job."""

    def __init__(self, tracker: Tracker) -> None:
        self.owner = _owner()
        self._tracker = tracker
        self._began = time.monotonic()
        self._failure: str | None = None
        self._is_job = bool(tracker.every) or tracker.name in jobs.names()
        if self._is_job:
            tracker.store(is_start=True)

    def fail(self, message: object) -> None:
        """Count this as a failure, for an error that arrives as a normal reply."""
        self._failure = str(message)

    def end(self, error: BaseException | None) -> None:
        tracker, seconds = self._tracker, time.monotonic() - self._began
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            tracker.record(self._failure)
        elif not isinstance(error, tracker.ignore) and (cause := _cause(error, seconds)):
            tracker.record(cause, _http_status(error))
        elif self._failure is not None:
            tracker.record(self._failure)
        elif self._is_job:
            tracker.store(is_neither=True)

    def end_with(self, future: "asyncio.Future[Any]") -> None:
        self.end(asyncio.CancelledError() if future.cancelled() else future.exception())

    async def end_after(self, awaitable: Awaitable[Any]) -> Any:
        try:
            result = await awaitable
        except BaseException as error:
            self.end(error)
            raise
        self.end(None)
        return result


def _owner() -> object:
    with suppress(RuntimeError):
        return asyncio.current_task()
    return threading.current_thread()


def _cause(error: BaseException, seconds: float) -> str:
    """Empty if it says nothing about the call, as Ctrl-C does."""
    with translation.override(conf.language):
        if type(error).__name__ in ("CancelledError", "Cancelled"):  # of asyncio, futures and trio
            return sentences.of_cancellation(seconds) if seconds >= TIMED_OUT_AFTER else ""
        if isinstance(error, SystemExit) and isinstance(error.code, int):
            return of_exit(error.code, "")
        if isinstance(error, SystemExit):  # Python prints anything else, and exits with 1
            return of_exit(1, str(error.code))
    return summary(error) if isinstance(error, Exception) else ""


def _http_status(error: BaseException) -> int:
    """Of the error, or of the one that it was raised from."""

    def step(holder: Any, name: str) -> Any:
        return holder[name] if isinstance(holder, dict) else getattr(holder, name)

    for source in (error, error.__cause__):
        for path in STATUS_PATHS:
            with suppress(Exception):
                status = reduce(step, path.split("."), source)
                if isinstance(status, int) and 400 <= status < 600:
                    return int(status)
    return 0
