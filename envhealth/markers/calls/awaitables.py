"""Following the awaitable that a decorated function returns, whichever way it is then used."""

import asyncio
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Coroutine, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envhealth.markers.calls.tracking import Call


def follow(awaitable: Awaitable[Any], call: "Call") -> Awaitable[Any]:
    """What to return in its place, so that its end is the end of the call."""
    if isinstance(awaitable, asyncio.Future):  # it runs already, and the caller may cancel it
        awaitable.add_done_callback(lambda future: call.end(_error_of(future)))
        return awaitable
    followed: Awaitable[Any]
    if inspect.iscoroutine(awaitable):
        followed = _end_after(awaitable, call)
    else:
        followed = _Followed(awaitable, call)
    if call.is_job:
        # If it is dropped or cancelled before its first step, nothing else ends the run.
        weakref.finalize(followed, call.end, GeneratorExit()).atexit = False
    return followed


def _error_of(future: "asyncio.Future[Any]") -> BaseException | None:
    return asyncio.CancelledError() if future.cancelled() else future.exception()


async def _end_after(awaitable: Awaitable[Any], call: "Call") -> Any:
    try:
        result = await awaitable
    except BaseException as error:
        call.end(error)
        raise
    call.end(None)
    return result


class _Followed(Coroutine[Any, Any, Any]):
    """An awaitable that may have other uses, as aiohttp's request and an SDK's paginator do."""

    def __init__(self, awaitable: Any, call: "Call") -> None:
        self._awaitable = awaitable
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_awaitable"), name)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._await().__await__()

    async def _await(self) -> Any:
        return await _end_after(self._awaitable, self._call)

    async def __aenter__(self) -> Any:
        """As with `await`, the call ends when the answer is there."""
        return await _end_after(self._awaitable.__aenter__(), self._call)

    async def __aexit__(self, kind: object, error: object, traceback: object) -> Any:
        return await self._awaitable.__aexit__(kind, error, traceback)

    async def __aiter__(self) -> AsyncIterator[Any]:
        try:
            async for item in self._awaitable:
                self._call.succeed()  # the caller may stop at any item
                yield item
        except BaseException as error:
            self._call.end(error)
            raise
        self._call.end(None)

    # A task drives it with the next three.

    def send(self, value: Any) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    @cached_property
    def _steps(self) -> Coroutine[Any, Any, Any]:
        return _end_after(self._awaitable, self._call)
