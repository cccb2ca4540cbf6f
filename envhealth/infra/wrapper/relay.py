"""Passing each signal on to the command, unless it has had that signal itself."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from envhealth.infra.wrapper.waiting import readable
from envhealth.infra.wrapper.witness import Witness

# How long a sender may take to go from one process to the next, in seconds. A signal that was sent
# to us alone is late by this much.
SPREAD = 0.2

_UNCATCHABLE = {signal.SIGKILL, signal.SIGSTOP}
# Ctrl-Z must suspend us along with the command, or the shell would not get its terminal back.
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
_OUR_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSYS}
_OUR_EVENTS = {signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGXCPU, signal.SIGTRAP}
PASSED_ON = signal.valid_signals() - _UNCATCHABLE - _JOB_CONTROL - _OUR_FAULTS - _OUR_EVENTS
STOPPING = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}

_FINISH = 0  # no signal has this number


class Relay:
    """It catches our signals from its creation, on the main thread, until `release`.

    Python runs a handler only when the main thread is free. So the handlers do nothing, and a
    thread reads the signals from the pipe to which the interpreter writes them at once.
    """

    def __init__(self) -> None:
        self._changed = {*PASSED_ON, signal.SIGCHLD}
        self._ignored = {n for n in self._changed if signal.getsignal(n) == signal.SIG_IGN}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        self._stopping = STOPPING - self._ignored
        self._has_late_stop = False
        self._thread: threading.Thread | None = None
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or the exit status would be thrown away

        # A command may leave our group, as `timeout` does, and then needs a witness outside it.
        self._inside = Witness(PASSED_ON, is_in_our_group=True)
        self._outside = Witness(PASSED_ON, is_in_our_group=False)

        self._arrivals, self._wake_up = os.pipe()
        os.set_blocking(self._wake_up, False)
        signal.set_wakeup_fd(self._wake_up, warn_on_full_buffer=False)
        for number in PASSED_ON:  # even under nohup, since the command may set a handler
            signal.signal(number, lambda number, frame: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)

    @contextmanager
    def forking(self) -> Iterator[None]:
        """Keep signals from our handlers in the new process, until it calls `prepare_command`."""
        signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)

    def prepare_command(self) -> None:
        """Call this in the new process, before it executes the command."""
        self._restore_handlers()
        # What the witnesses have had so far may have come before this process existed. It is read
        # here, so that the wrapper never learns of it, and passes it on.
        early: set[int] = set()
        while news := self._inside.catch_up() | self._outside.catch_up():
            early |= news
            time.sleep(SPREAD)  # the sender may not have reached the other witness, or us, yet
        for number in early:
            # If it is pending here after all, ignoring it for a moment drops it.
            signal.signal(number, signal.signal(number, signal.SIG_IGN))
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def start(self, pid: int, on_stop: Callable[[], None]) -> None:
        """`on_stop` is called for each signal that asks for a stop, and must not block."""
        self._thread = threading.Thread(target=self._run, args=(pid, on_stop), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Pass nothing more on. By its return, `on_stop` has had every signal that came before."""
        if self._thread:
            os.write(self._wake_up, bytes([_FINISH]))
            self._thread.join()
            self._thread = None
        self._inside.close()
        self._outside.close()

    def has_late_stop(self) -> bool:
        """Whether a stop has been asked for since `finish`."""
        while readable([self._arrivals], 0):
            if self._stopping.intersection(os.read(self._arrivals, 4096)):
                self._has_late_stop = True
        return self._has_late_stop

    def release(self) -> None:
        """From now on, a signal has its default effect on this process."""
        self._restore_handlers()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def _restore_handlers(self) -> None:
        for number in self._changed:
            signal.signal(number, signal.SIG_IGN if number in self._ignored else signal.SIG_DFL)

    def _run(self, pid: int, on_stop: Callable[[], None]) -> None:
        waiting: deque[tuple[float, int]] = deque()  # each signal, after the time of its arrival
        while True:
            seconds = waiting[0][0] + SPREAD - time.monotonic() if waiting else None
            if self._wait_for_arrival(seconds):
                number = os.read(self._arrivals, 1)[0]
                if number == _FINISH:
                    return
                if number in PASSED_ON:
                    waiting.append((time.monotonic(), number))
                if number in self._stopping:
                    on_stop()
            if waiting and time.monotonic() >= waiting[0][0] + SPREAD:
                self._pass_on(pid, *waiting.popleft())

    def _wait_for_arrival(self, seconds: float | None) -> bool:
        """Meanwhile listen to the witnesses, so that what they report has the right time."""
        witnesses = {w.fileno(): w for w in (self._inside, self._outside) if w.is_alive}
        ready = readable([self._arrivals, *witnesses], seconds)
        for descriptor in witnesses.keys() & ready:
            witnesses[descriptor].read()
        return self._arrivals in ready

    def _pass_on(self, pid: int, arrived_at: float, number: int) -> None:
        with suppress(OSError):  # it has ended, or has become another user's
            witness = self._inside if os.getpgid(pid) == os.getpgrp() else self._outside
            if not witness.has_had(number, since=arrived_at - SPREAD):
                os.kill(pid, number)
