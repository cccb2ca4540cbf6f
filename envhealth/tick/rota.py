"""One tick an interval between all the processes that share a HOME, whichever of them live."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from msgspec import Struct

from envhealth.infra import files
from envhealth.markers.processes import Identity

FILE = "env-health-rota"
MAX_SERVERS = 50


class _Turn(Struct, frozen=True):
    at: float = 0
    # A server that is not listed has just started, and gets a tick at once. A new worker does not.
    servers: tuple[Identity, ...] = ()


class Rota:
    def __init__(self, server: Identity) -> None:
        self._server = server
        self._own = _Turn()  # keeps the pace while HOME cannot

    def take_turn(self, work: Callable[[], None], interval: float) -> None:
        """Do `work` if it is due, and no other process is at it."""
        if not (self._is_due(self._own, interval) and self._is_due(self._last(), interval)):
            return
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(files.path(FILE, ".json.lock")))
            except BlockingIOError:
                return
            except OSError:
                pass  # the tick reports what is wrong with HOME
            if not self._is_due(last := self._last(), interval):
                return
            others = [server for server in last.servers if server != self._server]
            self._own = _Turn(time.time(), (self._server, *others)[:MAX_SERVERS])
            work()
            # Written last, so that another process makes up for a tick that was cut short.
            with suppress(OSError):
                files.remember(FILE, self._own)

    def _is_due(self, last: _Turn, interval: float) -> bool:
        return self._server not in last.servers or not 0 <= time.time() - last.at < interval

    def _last(self) -> _Turn:
        try:
            return files.recall(FILE, _Turn) or _Turn()
        except OSError:
            return _Turn()
