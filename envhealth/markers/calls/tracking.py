"""`track`, with which a host records whether its calls and jobs succeed."""

import asyncio
import inspect
import logging
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction

from envhealth.core.observation import as_cause
from envhealth.core.text import quoted
from envhealth.core.tracked import Tracked
from envhealth.infra import clock, validate
from envhealth.infra.errors import InvalidInputError, describe, mask_first_line
from envhealth.markers.calls import awaitables, errors, jobs, outcomes, refusals, rules, runs
from envhealth.markers.calls.errors import Errors, Failure
from envhealth.markers.calls.rules import Outcome

F = TypeVar("F", bound=Callable[..., Any])

LOG_EVERY = 60  # seconds between two log records about an outcome that cannot be stored

logger = logging.getLogger("envhealth")
_logged_at: dict[str, float] = {}
_INTERPRETER = os.urandom(4).hex()
_started: set[tuple[int, str]] = set()  # a pid, and each job of which it has begun a run
# By name, the runs whose start was stored and whose end could not be, as on a full disk.
_unstored_ends: dict[str, list[str]] = defaultdict(list)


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
            if inspect.isawaitable(result):
                return awaitables.follow(result, call)
            call.end(None)
            return result

        @wraps(function)
        async def tracked_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast("F", tracked_async if iscoroutinefunction(function) else tracked)

    def record(self, failure: str | None, http_status: int = 0) -> bool:
        """Record a success, or a failure with this message. Return whether it was stored."""
        return self.store(**_result(None if failure is None else _reported(failure, http_status)))

    def store(self, *, run: str | None = None, **fields: Any) -> bool:
        """Without `run`, a start or an end is that of the one run that this whole process is."""
        run = f"{_INTERPRETER}-{os.getpid()}" if run is None else run
        try:
            if fields.get("is_start"):
                self._end_earlier_runs()
                fields["process"] = runs.this_process()
            self._append(Outcome(clock.now(), every=self.every, run=run, **fields))
        except Exception as problem:
            cause = describe(problem)
            if abs(time.monotonic() - _logged_at.get(cause, -math.inf)) >= LOG_EVERY:
                _logged_at[cause] = time.monotonic()
                logger.warning("Cannot store an outcome of %s in HOME: %s", self.name, cause)
            return False
        return True

    def _end_earlier_runs(self) -> None:
        """Record the ends that a tick would never learn of, or would place after this run."""
        now, unstored = clock.now(), _unstored_ends[self.name]
        for run in list(unstored):
            self._append(Outcome(now, run=run, is_neither=True))
            with suppress(ValueError):  # another thread has done it too
                unstored.remove(run)
        # A new process often replaces one that was killed in the middle of a run.
        if (os.getpid(), self.name) not in _started:
            _started.add((os.getpid(), self.name))
            known = rules.add(Tracked(), outcomes.after(self.name, Tracked()), now)
            for outcome in runs.lost(known.runs, now):
                self._append(outcome)

    def _append(self, outcome: Outcome) -> None:
        outcomes.add(self.name, outcome, jobs.names)


class Call:
    """One call, or one run of a job."""

    def __init__(self, tracker: Tracker) -> None:
        self.owner = _owner()
        self.is_job = bool(tracker.every) or tracker.name in jobs.names()
        self._tracker = tracker
        self._began = time.monotonic()
        self._failure: Failure | None = None
        self._has_answered = False
        self._has_ended = False
        self._run = os.urandom(6).hex() if self.is_job else ""
        self._is_start_stored = self.is_job and tracker.store(run=self._run, is_start=True)

    def fail(self, message: object) -> None:
        """Count this as a failure, for an error that arrives as a normal reply."""
        self._failure = _reported(str(message))

    def succeed(self) -> None:
        """Say that the answer has begun. A cancellation is then a success, but an error is not."""
        self._has_answered = True

    def end(self, error: BaseException | None) -> None:
        if self._has_ended:
            return
        self._has_ended, self.owner = True, None  # its task may refer to what refers to this call
        if fields := self._outcome(error):
            is_stored = self._tracker.store(run=self._run, **fields)
            if self._is_start_stored and not is_stored:
                _unstored_ends[self._tracker.name].append(self._run)

    def _outcome(self, error: BaseException | None) -> dict[str, Any]:
        """The fields of its line in HOME. Empty if it needs none."""
        if error is None or errors.is_clean_exit(error):
            return _result(self._failure)
        counted = errors.inside(error, self._tracker.ignore, is_job=self.is_job)
        if self._has_answered and counted and all(map(_is_reader_leaving, counted)):
            return _result(self._failure)
        if failure := errors.most_telling(counted, time.monotonic() - self._began) or self._failure:
            return _result(failure)
        return {"is_neither": True} if self.is_job else {}


def _owner() -> object:
    with suppress(RuntimeError):
        return asyncio.current_task()
    return threading.current_thread()


def _is_reader_leaving(error: BaseException) -> bool:
    """A server then cancels the task of a streaming view, or closes its generator."""
    return errors.is_cancellation(error) or isinstance(error, GeneratorExit)


def _reported(message: str, http_status: int = 0) -> Failure:
    return Failure(message, http_status, refusals.find(http_status, message))


def _result(failure: Failure | None) -> dict[str, Any]:
    if failure is None:
        return {"error": ""}
    cause = as_cause(mask_first_line(failure.cause)) or "error"
    return {"error": cause, "http_status": failure.http_status, "refusal": failure.refusal}
