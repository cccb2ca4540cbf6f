"""Files in HOME: one set per instance, private, and replaced whole."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar
from weakref import WeakSet

import msgspec

from envhealth.conf import conf

T = TypeVar("T")

MAX_SIZE = 8 << 20
RESERVE_SIZE = 1 << 20

_locks: WeakSet[BinaryIO] = WeakSet()


def path(name: str, suffix: str = ".json") -> Path:
    return conf.home / (f"{name}-{conf.instance}{suffix}" if conf.instance else name + suffix)


def is_writable() -> bool:
    """Whether this user may write in HOME, or else make it."""
    nearest = next(folder for folder in (conf.home, *conf.home.parents) if os.path.exists(folder))  # noqa: PTH110
    return nearest.is_dir() and os.access(nearest, os.W_OK)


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
    create(file)
    handle = file.open("r+b", buffering=0)
    _locks.add(handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        handle.close()
        raise
    return handle


def unlock(handle: BinaryIO) -> None:
    # Closing alone would leave the lock with any child that was forked outside Python.
    if not handle.closed:
        with handle:
            fcntl.flock(handle, fcntl.LOCK_UN)


@contextmanager
def locked(file: Path, *, wait: bool = False) -> Iterator[None]:
    handle = lock(file, wait=wait)
    try:
        yield
    finally:
        unlock(handle)


def create(file: Path, data: bytes = b"") -> None:
    """Make a file unless it exists. Of two that try at once one wins, and none sees it partial."""
    if os.path.lexists(file):
        return
    _make_folder(file.parent)
    with suppress(FileExistsError):
        if data:
            with _draft(file, data) as draft:
                os.link(draft, file)
        else:
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)) as made:
                _hand_over(made.fileno(), file.parent)


def _reserve() -> Path:
    return path("env-health-reserve", ".bin")


def _replace(file: Path, data: bytes) -> None:
    with _draft(file, data) as draft:
        draft.replace(file)


@contextmanager
def _draft(file: Path, data: bytes) -> Iterator[Path]:
    _make_folder(file.parent)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as temporary:
            _hand_over(descriptor, file.parent)
            temporary.write(data)
            temporary.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    if not folder.parent.exists():
        _make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    _hand_over(folder, folder.parent)


def _hand_over(made: int | Path, folder: Path) -> None:
    """Give what root has just made in a user's folder to that user, whose ticks must go on."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        change = os.fchown if isinstance(made, int) else os.lchown
        with suppress(OSError):  # some file systems have no owners
            change(made, owner.st_uid, owner.st_gid)  # type: ignore[arg-type]


def _leave_locks_to_parent() -> None:
    for handle in list(_locks):
        handle.close()


os.register_at_fork(after_in_child=_leave_locks_to_parent)
