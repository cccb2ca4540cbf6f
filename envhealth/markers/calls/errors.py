"""What an exception that leaves a tracked block says about the call."""

import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from django.utils import translation

from envhealth.conf import conf
from envhealth.core.tracked import Refusal
from envhealth.infra.errors import summary
from envhealth.markers.calls import refusals, sentences
from envhealth.markers.processes.sentences import of_exit

Errors = type[BaseException] | tuple[type[BaseException], ...]

TIMED_OUT_AFTER = 20  # seconds. A call that is cancelled sooner was probably no longer wanted.
MAX_WRAPPED = 5  # how far an error is followed to those that it was raised from
# Where exceptions keep the HTTP status: in the model SDKs, httpx and requests, aiohttp, urllib and
# Google's SDK, and botocore.
STATUS_PATHS = (
    "status_code",
    "response.status_code",
    "status",
    "code",
    "response.ResponseMetadata.HTTPStatusCode",
)
# Where they keep the provider's answer, if their message does not have it.
ANSWER_PATHS = ("code", "body", "response._content")
MAX_ANSWER = 4000  # characters from each of those


class Failure(NamedTuple):
    cause: str
    http_status: int = 0
    refusal: Refusal = ""


def inside(error: BaseException, ignore: Errors, *, is_job: bool) -> list[BaseException]:
    """The errors that this one stands for, without those that count as neither outcome."""
    if isinstance(error, ignore):
        return []
    if isinstance(error, BaseExceptionGroup):
        return [found for one in error.exceptions for found in inside(one, ignore, is_job=is_job)]
    if isinstance(error, getattr(sys.modules.get("celery.exceptions"), "Retry", ())):
        # The call has failed, but the job goes on with its next attempt.
        reason = getattr(error, "exc", None)
        if is_job or not isinstance(reason, BaseException):
            return []
        return inside(reason, ignore, is_job=is_job)
    return [error]


def is_cancellation(error: BaseException) -> bool:
    return type(error).__name__ in ("CancelledError", "Cancelled")  # of asyncio, futures and trio


def is_clean_exit(error: BaseException) -> bool:
    if not isinstance(error, SystemExit) or error.code not in (None, 0):
        return False
    return not _is_from_a_signal(error)


def most_telling(errors: list[BaseException], seconds: float) -> Failure | None:
    """A refusal, or else a provider's answer, or else the first. None if none is a failure."""
    in_order = sorted(errors, key=is_cancellation)  # an error in a group cancels the other tasks
    failures = [_failure(error, cause) for error in in_order if (cause := _cause(error, seconds))]
    return max(failures, key=lambda f: (bool(f.refusal), bool(f.http_status)), default=None)


def _cause(error: BaseException, seconds: float) -> str:
    """Empty if it says nothing about the call, as Ctrl-C does."""
    if isinstance(error, Exception) and not is_cancellation(error):
        return summary(error)
    with translation.override(conf.language):
        if is_cancellation(error):
            return sentences.of_cancellation(seconds) if seconds >= TIMED_OUT_AFTER else ""
        if not isinstance(error, SystemExit) or error.code in (None, 0):
            return ""
        if _is_from_a_signal(error):
            return sentences.of_cut_off(seconds)
        if isinstance(error.code, int):
            return of_exit(error.code, "")
        return of_exit(1, str(error.code))  # Python prints anything else, and exits with 1


def _is_from_a_signal(error: SystemExit) -> bool:
    """Whether a signal's handler has exited, as gunicorn's does in a worker that has timed out."""
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = [getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame, _line in traceback.walk_tb(error.__traceback__))


def _failure(error: BaseException, cause: str) -> Failure:
    """The status is that of the error, or of one that it was raised from."""
    sources = list(_with_origins(error))
    status = next(filter(None, map(_http_status, sources)), 0)
    return Failure(cause, status, refusals.find(status, " ".join(map(_answer, sources))))


def _with_origins(error: BaseException) -> Iterator[BaseException]:
    waiting = [error]
    for _ in range(MAX_WRAPPED):
        if not waiting:
            return
        yield (source := waiting.pop(0))
        if isinstance(source, BaseExceptionGroup):
            waiting += source.exceptions
        elif source.__cause__:
            waiting.append(source.__cause__)


def _http_status(error: BaseException) -> int:
    for status in _values(error, STATUS_PATHS):
        if isinstance(status, int) and 400 <= status < 600:
            return int(status)
    return 0


def _answer(error: BaseException) -> str:
    """It is only searched, and never stored."""
    parts = []
    for value in (error, *_values(error, ANSWER_PATHS)):
        with suppress(Exception):
            parts.append(str(value)[:MAX_ANSWER])
    return " ".join(parts)


def _values(error: BaseException, paths: tuple[str, ...]) -> list[object]:
    def step(holder: Any, name: str) -> Any:
        return holder[name] if isinstance(holder, dict) else getattr(holder, name)

    found: list[object] = []
    for path in paths:
        with suppress(Exception):
            found.append(reduce(step, path.split("."), error))
    return found
