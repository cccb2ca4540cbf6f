"""Files in HOME, for each project and instance. They are private, and replaced atomically."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar
from weakref import WeakSet

import msgspec

from envhealth.conf import conf
from envhealth.infra import project

T = TypeVar("T")

MAX_SIZE = 8 << 20
RESERVE_SIZE = 1 << 20

_locks: WeakSet[BinaryIO] = WeakSet()


def path(name: str, ending: str = ".json", *, suffix: str | None = None) -> Path:
    """Without `suffix`, this reads `project_suffix` from HOME."""
    parts = name, conf.instance, project_suffix() if suffix is None else suffix
    return _joined(conf.home, "-".join(filter(None, parts)) + ending)


def project_suffix() -> str:
    try:
        return project.suffix(read(_first_project()))
    except (OSError, ValueError):  # whatever uses HOME next reports what is wrong with it
        return ""


def claim() -> None:
    """Take the plain file names, unless another project has them. Call it before writing."""
    with suppress(OSError):
        create(_first_project(), project.name().encode())


def claimed_at() -> int:
    """When HOME was first written to, which changes if it is wiped. 0 if that is not known."""
    try:
        return int(_first_project().stat().st_mtime)
    except OSError:
        return 0


def _first_project() -> Path:
    return path("env-health-project", ".txt", suffix="")


@lru_cache(maxsize=64)  # a chat turn needs several paths, and pathlib is slow to build them
def _joined(folder: Path, name: str) -> Path:
    return folder / name


def is_writable() -> bool:
    """Whether this user can write in HOME, or can create it if it does not exist."""
    nearest = next(folder for folder in (conf.home, *conf.home.parents) if os.path.exists(folder))  # noqa: PTH110
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def read(file: Path) -> bytes | None:
    """Return None if the file is missing.

    Raise ValueError if it is too large or not a plain file.
    """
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
    """Replace a file atomically. If the disk is full, delete the reserve file and try again."""
    try:
        _replace(file, data)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _reserve().unlink(missing_ok=True)
        _replace(file, data)


def append(file: Path, data: bytes) -> int:
    """Add to a file in one write, which is safe from many processes. Return its new size."""
    create(file)
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
    try:
        os.write(descriptor, data)
        return os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)


def read_record(name: str, kind: type[T]) -> T | None:
    """Decode a small JSON file in HOME. Return None if it is missing or damaged."""
    try:
        return msgspec.json.decode(read(path(name)) or b"", type=kind)
    except (ValueError, RecursionError):
        return None


def write_record(name: str, record: msgspec.Struct) -> None:
    write(path(name), msgspec.json.encode(record))


def update_reserve() -> None:
    """Keep a reserve file while there is space. Delete it when the disk is full, for the inbox."""
    with suppress(OSError):
        free = shutil.disk_usage(conf.home).free
        if free < RESERVE_SIZE // 2:
            _reserve().unlink(missing_ok=True)
        elif free > 2 * RESERVE_SIZE and not _reserve().exists():
            # Random bytes, so that a compressing file system really sets the space aside.
            _replace(_reserve(), os.urandom(RESERVE_SIZE))


def lock(file: Path, *, wait: bool = False) -> BinaryIO:
    """Lock a file until `unlock`, or until the process dies.

    Raise BlockingIOError if it is taken.
    """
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
    """Create a file unless it exists. If two processes try at once, both see one complete file."""
    if os.path.lexists(file):
        return
    _make_folder(file.parent)
    with suppress(FileExistsError):
        if data:
            with _temporary_file(file, data) as temporary:
                os.link(temporary, file)
        else:
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)) as made:
                _give_to_owner(made.fileno(), file.parent)


def _reserve() -> Path:
    return path("env-health-reserve", ".bin")


def _replace(file: Path, data: bytes) -> None:
    with _temporary_file(file, data) as temporary:
        temporary.replace(file)


@contextmanager
def _temporary_file(file: Path, data: bytes) -> Iterator[Path]:
    _make_folder(file.parent)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            _give_to_owner(descriptor, file.parent)
            stream.write(data)
            stream.flush()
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
    _give_to_owner(folder, folder.parent)


def _give_to_owner(made: int | Path, folder: Path) -> None:
    """When root creates a file in a user's folder, give it to that user, whose ticks need it."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        change = os.fchown if isinstance(made, int) else os.lchown
        with suppress(OSError):  # some file systems have no owners
            change(made, owner.st_uid, owner.st_gid)  # type: ignore[arg-type]


def _close_inherited_locks() -> None:
    for handle in list(_locks):
        handle.close()


os.register_at_fork(after_in_child=_close_inherited_locks)
