"""Files in HOME: one set per instance, private, and replaced whole."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from envhealth.conf import conf

T = TypeVar("T")

MAX_SIZE = 8 << 20
RESERVE_SIZE = 1 << 20


def path(name: str, suffix: str = ".json") -> Path:
    return conf.home / (f"{name}-{conf.instance}{suffix}" if conf.instance else name + suffix)


def read(file: Path) -> bytes | None:
    """None if the file is missing, OSError if it is unreadable, ValueError if it is no document."""
    try:
        # Without O_NONBLOCK, a named pipe in the file's place would hang the reader.
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if status.st_size > MAX_SIZE:
            raise ValueError(f"it is larger than {MAX_SIZE >> 20} MiB")
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def write(file: Path, data: bytes) -> None:
    """Replace a file atomically, at the cost of the reserve if the disk is full."""
    try:
        _replace(file, data)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _reserve().unlink(missing_ok=True)
        _replace(file, data)


def recall(name: str, kind: type[T]) -> T | None:
    """A small record of ours, or None if it is missing or damaged."""
    try:
        return msgspec.json.decode(read(path(name)) or b"", type=kind)
    except (ValueError, RecursionError):
        return None


def remember(name: str, record: msgspec.Struct) -> None:
    write(path(name), msgspec.json.encode(record))


def tend_reserve() -> None:
    """Hold some space while there is plenty, and give it up for the inbox when there is none."""
    with suppress(OSError):
        free = shutil.disk_usage(conf.home).free
        if free < RESERVE_SIZE // 2:
            _reserve().unlink(missing_ok=True)
        elif free > 2 * RESERVE_SIZE and not _reserve().exists():
            # Random bytes, so that a compressing file system really sets the space aside.
            _replace(_reserve(), os.urandom(RESERVE_SIZE))


def lock(file: Path, *, wait: bool = False) -> BinaryIO:
    """Lock a file until it is closed or the process dies. BlockingIOError means it is taken."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle = os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "rb", buffering=0)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        handle.close()
        raise
    return handle


def unlock(handle: BinaryIO) -> None:
    # Closing alone would leave the lock with any child that the host has forked meanwhile.
    with handle:
        fcntl.flock(handle, fcntl.LOCK_UN)


def _reserve() -> Path:
    return path("env-health-reserve", ".bin")


def _replace(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as temporary:
            temporary.write(data)
            temporary.flush()
            os.fsync(descriptor)
        Path(name).replace(file)
    except OSError:
        Path(name).unlink(missing_ok=True)
        raise
