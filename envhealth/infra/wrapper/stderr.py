"""Copying the command's stderr to ours, byte for byte, while keeping its end."""

import fcntl
import math
import os
import select
import stat
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from envhealth.infra.wrapper.waiting import readable

STDOUT, STDERR = 1, 2
TAIL = 1 << 16  # bytes that are kept
PIPE_SIZE = 1 << 20
LINGER = 0.5  # seconds for a filter such as `tee` to write the command's last words


def is_shared_with_stdout() -> bool:
    """Whether our stdout and stderr go to one regular file or pipe, where their order shows."""
    if sys.__stdout__ is None or sys.__stderr__ is None:
        return False
    out, error = os.fstat(STDOUT), os.fstat(STDERR)
    is_file_or_pipe = stat.S_ISREG(out.st_mode) or stat.S_ISFIFO(out.st_mode)
    return is_file_or_pipe and os.path.samestat(out, error)


class Tail:
    """The last TAIL bytes of a stream, and when they were written."""

    def __init__(self) -> None:
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._size = 0
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            self._chunks.append((time.monotonic(), data))
            self._size += len(data)
            while self._size - len(self._chunks[0][1]) > TAIL:
                self._size -= len(self._chunks.popleft()[1])

    def text(self, since: float = -math.inf) -> str:
        """The whole lines of which some part was written since then."""
        with self._lock:
            chunks = list(self._chunks)
        data = b"".join(chunk for _, chunk in chunks)
        recent = sum(len(chunk) for at, chunk in chunks if at >= since)
        if not recent:
            return ""
        start = data.rfind(b"\n", 0, len(data) - recent) + 1
        lines = data[start:][-TAIL:].splitlines()
        if len(data) - start > TAIL:  # the first line was cut, which may keep a secret from a mask
            del lines[:1]
        return b"\n".join(lines).decode(errors="replace")


class StderrCopy:
    """The command writes to `inlet`."""

    def __init__(self) -> None:
        self.tail = Tail()
        # If we were started without a stderr, its number may now belong to any file.
        self._has_stderr = sys.__stderr__ is not None
        self._outlet, self.inlet = os.pipe()
        if sys.platform == "linux":
            # Node drops what does not fit into a pipe when it exits, which it does not for a file.
            with suppress(OSError):
                fcntl.fcntl(self.inlet, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
        self._has_ended, self._say_ended = os.pipe()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        os.close(self.inlet)
        self._thread.start()

    def finish(self) -> None:
        """Call this when the command has ended."""
        os.close(self._say_ended)

    def is_done(self, within: float) -> bool:
        """After `finish`, this takes as long as the reader of our stderr does."""
        self._thread.join(within)
        return not self._thread.is_alive()

    def _run(self) -> None:
        is_open = True
        while is_open and self._has_ended not in readable([self._outlet, self._has_ended], None):
            is_open = self._copy_once()
        # All that the command wrote is in the pipe now, and one read takes all of that.
        until = time.monotonic() + LINGER
        while is_open and time.monotonic() < until:
            if readable([self._outlet], until - time.monotonic()):
                is_open = self._copy_once()
        if is_open and readable([self._outlet], 0):  # the last write may have been slow
            is_open = self._copy_once()
        if is_open:
            self._hand_over()
        os.close(self._outlet)

    def _copy_once(self) -> bool:
        """Return whether both ends are still open."""
        data = os.read(self._outlet, PIPE_SIZE)
        if not data:
            return False
        self.tail.add(data)
        unwritten = memoryview(data)
        while unwritten and self._has_stderr:
            try:
                unwritten = unwritten[os.write(STDERR, unwritten) :]
            except BlockingIOError:  # another process has made a shared pipe non-blocking
                select.select([], [STDERR], [])
            except BrokenPipeError:  # the command must meet this too, or `| head` would never end
                return False
            except OSError:  # a full disk is no reason to block the command
                break
        return True

    def _hand_over(self) -> None:
        """Leave a reader for the processes that the command has left. It ends when they do."""
        with suppress(OSError):
            subprocess.Popen(
                ["cat"],
                stdin=self._outlet,
                stdout=STDERR if self._has_stderr else subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                start_new_session=True,  # they may survive a hang-up or a Ctrl-C, and so must it
            )
