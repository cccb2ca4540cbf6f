"""Telling whether a signal was sent to this process alone, or to its neighbours too."""

import math
import os
import signal
import socket
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress

from envhealth.infra.wrapper.waiting import readable

ANSWERS_WITHIN = 2  # seconds

# It prints the number of each signal that it gets, and answers each line with a 0. It ends with its
# input, and so cannot outlive us. It is a shell, because `pkill python` must not find it.
_SCRIPT = """
for number; do trap "echo $number; interrupted=1" "$number"; done
while interrupted=; do
    if read -r line; then echo 0; elif [ -z "$interrupted" ]; then exit; fi
done
"""


class Witness:
    """An idle process that nobody has a reason to signal, except along with the command.

    One that cannot be started, or has been killed, has seen nothing.
    """

    def __init__(self, numbers: Collection[int], *, is_in_our_group: bool) -> None:
        def heed_signals() -> None:
            for number in numbers:  # a shell cannot trap what it inherits as ignored
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)

        self.is_alive = True
        self._had_at: dict[int, float] = {}
        self._unread = b""
        self._process: subprocess.Popen[bytes] | None = None
        self._socket, theirs = socket.socketpair()
        with theirs, suppress(OSError):
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "witness", *(str(int(n)) for n in numbers)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                process_group=None if is_in_our_group else 0,
                preexec_fn=heed_signals,
            )
        self.catch_up()

    def fileno(self) -> int:
        return self._socket.fileno()

    def has_had(self, number: int, since: float) -> bool:
        self.catch_up()
        return self._had_at.get(number, -math.inf) >= since

    def catch_up(self) -> set[int]:
        """Wait until it has reported every signal so far, and return those that are news."""
        numbers: set[int] = set()
        with suppress(OSError):
            self._socket.send(b"\n", getattr(socket, "MSG_NOSIGNAL", 0))
        while 0 not in numbers and self.is_alive and readable([self.fileno()], ANSWERS_WITHIN):
            numbers.update(self.read())
        return numbers - {0}

    def read(self) -> list[int]:
        """Take in what it has printed. This blocks if that is nothing."""
        data = b""
        with suppress(OSError):
            data = os.read(self.fileno(), 4096)
        self.is_alive = bool(data)
        *lines, self._unread = (self._unread + data).split(b"\n")
        numbers = [int(line) for line in lines if line.isdigit()]
        self._had_at |= dict.fromkeys(numbers, time.monotonic())
        return numbers

    def close(self) -> None:
        self._socket.close()
        if self._process:
            self._process.kill()
            self._process.wait()
