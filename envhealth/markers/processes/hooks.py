"""Recording, from inside a registered process, that it has crashed or was told to stop.

The host's own hook and handlers are always called, so it ends just as it would without these.
"""

import _thread
import os
import signal
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

from django.utils import translation

from envhealth.conf import conf
from envhealth.core.lives import Life
from envhealth.core.text import one_line, shorten
from envhealth.infra.errors import summary
from envhealth.markers.processes import ends, sentences, system

STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
PATIENCE = 0.25  # seconds for which a signal waits for a HOME that hangs


@dataclass(frozen=True)
class _Voice:
    """A process that may speak of a life: its own, or its server's."""

    file: Path
    pid: int
    server: int | None = None
    among: tuple[int, ...] = ()  # the server's processes when this one registered


_voices: set[_Voice] = set()


def watch(life: Life, *, is_server: bool = False) -> None:
    """`is_server` says that a signal for which there is no handler may be given one."""
    if life.identity is None:
        return
    file, server = ends.file_of(life), life.identity.pid
    if server == os.getpid():
        _voices.add(_Voice(file, os.getpid()))
    else:
        _voices.add(_Voice(file, os.getpid(), server, (os.getpid(), *system.tree(server))))
    _chain_excepthook()
    if system.is_gunicorn_master():
        _wrap_before_forks()  # it has loaded the app before it sets its handlers
    else:
        _wrap_handlers(even_defaults=is_server or system.is_inside("gunicorn.", "uvicorn."))


def note_stop() -> None:
    for voice in list(_voices):
        # A forked child speaks for nobody, and a worker only while its server is its parent.
        if voice.pid != os.getpid() or voice.server not in (None, os.getppid()):
            continue
        # At a reload, the new worker may fail before it registers. uvicorn passes a signal on only
        # once it has shut down, so it misses a new worker that is gone by then, and notes a stop.
        if voice.server and system.has_new_child(voice.server, known=voice.among):
            _voices.discard(voice)
            continue
        with suppress(OSError):
            ends.note_stop(voice.file, voice.among)


class _Wrapper:
    """A signal's handler, which notes the stop and then does what the earlier one did."""

    def __init__(self, earlier: Any) -> None:
        self._earlier = earlier

    def __call__(self, number: int, frame: FrameType | None) -> Any:
        with suppress(Exception):
            _briefly(note_stop)
        if callable(self._earlier):
            return self._earlier(number, frame)
        signal.signal(number, signal.SIG_DFL)
        return signal.raise_signal(number)


def _briefly(work: Callable[[], None]) -> None:
    """`threading` has locks of its own, which the interrupted code may hold."""
    done = _thread.allocate_lock()
    done.acquire()

    def run() -> None:
        try:
            work()
        finally:
            done.release()

    _thread.start_new_thread(run, ())
    done.acquire(timeout=PATIENCE)


def _wrap_handlers(*, even_defaults: bool = False) -> None:
    """Outside a server, a handler in place of the default would delay death in a long C call."""
    if threading.current_thread() is not threading.main_thread():
        return
    for number in STOPPING:
        earlier = signal.getsignal(number)
        if earlier in (None, signal.SIG_IGN) or isinstance(earlier, _Wrapper):
            continue
        if _is_default(number, earlier) and not even_defaults:
            continue
        signal.signal(number, _Wrapper(earlier))
        # Setting a handler undoes this, which asyncio and gunicorn's workers had asked for.
        is_workers = number == signal.SIGTERM and _module_of(earlier).startswith("gunicorn.workers")
        if is_workers or _module_of(earlier) == "asyncio.unix_events":
            signal.siginterrupt(number, False)


def _is_default(number: int, handler: object) -> bool:
    """The usual handlers of Ctrl-C end in KeyboardInterrupt, and must be found where they were."""
    if handler == signal.SIG_DFL:
        return True
    is_runners = _module_of(handler).startswith(("asyncio.runners", "trio."))
    return number == signal.SIGINT and (handler is signal.default_int_handler or is_runners)


def _module_of(handler: object) -> str:
    function = getattr(handler, "func", handler)  # it may be a `partial`
    return str(getattr(function, "__module__", ""))


@cache
def _wrap_before_forks() -> None:
    master = os.getpid()

    def wrap() -> None:
        if os.getpid() == master:
            _wrap_handlers()

    os.register_at_fork(before=wrap)


@cache
def _chain_excepthook() -> None:
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            if not hasattr(sys, "ps1"):  # an interactive shell lives on
                with suppress(Exception):
                    _note_uncaught(error, trace)
        finally:
            earlier(kind, error, trace)

    sys.excepthook = hook


def _note_uncaught(error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(error, KeyboardInterrupt):
        note_stop()
        return
    for voice in _voices:
        if voice.pid == os.getpid() and voice.server is None:
            ends.note_crash(voice.file, _cause(error, trace))


def _cause(error: BaseException, trace: TracebackType | None) -> str:
    """The place is the innermost one in the host's own code, if there is one."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(trace)]
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
    own = [place for place in places if not place[0].startswith(libraries)] or places
    place = one_line(f"{shorten(Path(own[-1][0]).name, 40)}:{own[-1][1]}") if own else ""
    with translation.override(conf.language):
        return sentences.of_crash(shorten(summary(error), 130), place)
