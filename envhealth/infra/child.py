"""Running another program as if it had been started directly, while noting how it ends."""

import math
import os
import re
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from envhealth.infra.errors import mask_first_line

STDERR = 2
TAIL = 8192  # bytes of stderr that are kept
PIPEFULS = 3  # how many more reads may be needed to empty the pipe
STOPPING = (signal.SIGINT, signal.SIGTERM)
STOPS_WITHIN = 120  # seconds
FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# What follows the error in a crash of Node or Java: frames, properties and the version.
_FILLER = re.compile(r"\W*|\s+(at |\.\.\. |\w+: ).*|Node\.js v[\d.]+")


class Child:
    """It shares our input and output. Only its stderr passes through us, byte for byte."""

    def __init__(self, command: Sequence[str]) -> None:
        """Raise OSError if it cannot be started."""
        self.was_asked_to_stop = False
        self._asked_at = -math.inf
        self._tail = b""
        self._writing = threading.Lock()
        self._process = subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            close_fds=False,
            # The environment as we got it, since Django and the settings have added TZ and more.
            env=psutil.Process().environ(),
        )
        self.pid = self._process.pid
        for number in (*FORWARDED, *FROM_THE_KEYBOARD):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._forward)
        self._copying = threading.Thread(target=self._copy_stderr, daemon=True)
        self._copying.start()

    def wait(self) -> int:
        """Return its exit status, which is negative for a signal."""
        status = self._process.wait()
        # A program may take SIGHUP as a reload, or handle Ctrl-C and go on.
        was_asked = time.monotonic() - self._asked_at < STOPS_WITHIN
        self.was_asked_to_stop = was_asked or status == -signal.SIGHUP
        # All that it wrote is in the pipe now, but a daemon that it left may keep the pipe open.
        self._copying.join(0.5)
        for _ in range(PIPEFULS):  # whoever reads our stderr may be slow
            with self._writing:
                pass
            self._copying.join(0.1)
        return status

    @property
    def last_line(self) -> str:
        """The last line of its stderr that says something, masked."""
        lines = _COLOURS.sub("", self._tail.decode(errors="replace")).splitlines()
        if len(self._tail) == TAIL:  # the first line was cut, which may keep a secret from a mask
            del lines[:1]
        telling = (line for line in reversed(lines) if not _FILLER.fullmatch(line))
        return mask_first_line(next(telling, ""))

    def _forward(self, number: int, frame: object) -> None:
        if number in STOPPING:
            self._asked_at = time.monotonic()
        if not (number in FROM_THE_KEYBOARD and _has_the_keyboard()):  # or it has had it already
            self._process.send_signal(number)

    def _copy_stderr(self) -> None:
        assert self._process.stderr
        while data := os.read(self._process.stderr.fileno(), 1 << 16):
            self._tail = (self._tail + data)[-TAIL:]
            # Go on reading if our own stderr is closed, or the child would block.
            with self._writing, suppress(OSError):
                while data:
                    try:
                        data = data[os.write(STDERR, data) :]
                    except BlockingIOError:  # the child has made a shared pipe non-blocking
                        select.select([], [STDERR], [])


def exit_as(status: int) -> NoReturn:
    """End this process as the child ended: with its status, or by its signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(128 - status if status < 0 else status)


def _has_the_keyboard() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
