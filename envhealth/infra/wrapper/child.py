"""Running another program as if it had been started directly, while noting how it ends."""

import errno
import math
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Literal, NoReturn, Self

import psutil

from envhealth.infra.errors import mask_first_line
from envhealth.infra.wrapper.error_line import error_line
from envhealth.infra.wrapper.relay import Relay
from envhealth.infra.wrapper.stderr import StderrCopy, is_shared_with_stdout

PATIENCE = 2  # seconds for which a stop waits for a reader of our stderr that is stuck
PR_SET_PDEATHSIG = 1
# A shell runs a script that has no `#!` line, and words the error if it is no script.
_THROUGH_A_SHELL = ("/bin/sh", "-c", 'exec "$@"', "sh")


class Child:
    """A running command. It shares our input and output, but its stderr passes through us.

    Use it in a `with` block on the main thread, and record its end inside that block, where no
    signal ends this process. A stop that comes after the command's end takes effect when the block
    is left. From then on, signals have their default effect.
    """

    def __init__(self, command: Sequence[str]) -> None:
        """Raise OSError if it cannot be started."""
        self._events: SimpleQueue[Literal["stop", "end"]] = SimpleQueue()
        self._ended_at = 0.0
        self._status: int | None = None
        self._reaping = threading.Thread(target=self._reap, daemon=True)
        self._stderr = StderrCopy()
        self._relay = Relay()
        try:
            self._process = self._start(command)
        except OSError:
            self._relay.finish()
            self._relay.release()
            raise
        self.pid = self._process.pid
        self._relay.start(self.pid, on_stop=lambda: self._events.put("stop"))
        self._stderr.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        status = self.wait()  # an error of ours must not take the command with it
        self._relay.release()
        if self._relay.has_late_stop():
            exit_as(status)

    def wait(self, on_stop: Callable[[], None] = lambda: None) -> int:
        """Return its exit status, which is negative for a signal.

        `on_stop` is called on this thread for each SIGTERM, SIGINT or SIGQUIT that reaches us
        before the command ends: at once, also for one that came before this call. Signals are
        passed on meanwhile, however long it takes.
        """
        if self._status is not None:
            return self._status
        # Until now it was not reaped, so that even a command that has ended could be registered.
        if self._reaping.ident is None:
            self._reaping.start()
        is_stopping = False
        while self._events.get() == "stop":
            is_stopping = True
            on_stop()
        while not self._stderr.is_done(within=PATIENCE):
            if is_stopping or self._relay.has_late_stop():
                break
        self._status = self._process.wait()
        return self._status

    def error_line(self, within: float = math.inf) -> str:
        """The line that states the error, masked, from the last `within` seconds of its life."""
        return mask_first_line(error_line(self._stderr.tail.text(since=self._ended_at - within)))

    def _start(self, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        try:
            return self._execute(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        return self._execute([*_THROUGH_A_SHELL, *command])

    def _execute(self, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        share_our_death = _sharing_our_death()

        def prepare() -> None:
            share_our_death()
            self._relay.prepare_command()

        with self._relay.forking():
            return subprocess.Popen(
                command,
                stdout=self._stderr.inlet if is_shared_with_stdout() else None,
                stderr=self._stderr.inlet,
                close_fds=False,
                env=_first_environment(),
                preexec_fn=prepare,
            )

    def _reap(self) -> None:
        self._process.wait()
        self._ended_at = time.monotonic()
        self._stderr.finish()
        self._relay.finish()
        self._events.put("end")


def exit_as(status: int) -> NoReturn:
    """End this process as the child ended: with its status, or by its signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(128 - status if status < 0 else status)


def become(command: Sequence[str]) -> NoReturn:
    """Replace this process with the command, for when nothing can be recorded."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    environment = _first_environment()
    with suppress(OSError):
        os.execvpe(command[0], list(command), environment)
    os.execve(_THROUGH_A_SHELL[0], [*_THROUGH_A_SHELL, *command], environment)


def _first_environment() -> dict[str, str]:
    """The environment as we got it, since Django and the settings have added TZ and more."""
    return psutil.Process().environ()


def _sharing_our_death() -> Callable[[], None]:
    """A function for a new process to call. SIGKILL cannot be passed on, but Linux can do it."""
    if sys.platform != "linux":
        return lambda: None
    try:
        import ctypes

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError):
        return lambda: None
    wrapper = os.getpid()

    def share() -> None:
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != wrapper:  # it has died already
            os.kill(os.getpid(), signal.SIGKILL)

    return share
