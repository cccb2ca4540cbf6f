"""Identifying processes, and finding the server behind a worker."""

import os
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
from django.utils.translation import gettext as _

from envhealth.core.lives import MAX_PID, Identity
from envhealth.core.state import Uptime
from envhealth.core.text import decode, shorten
from envhealth.infra import files

# `os.execv` keeps the pid and the start time, so only this shows that the program began again.
INTERPRETER = uuid4().hex

JUST_STARTED = 3  # seconds

# Modules on a worker's call stack, for servers that start their workers with multiprocessing.
_SPAWNED = (
    "uvicorn._subprocess",
    "uvicorn.supervisors.",
    "hypercorn.asyncio.run",
    "hypercorn.trio.run",
    "granian.server",
)


def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def identify(pid: int, *, even_if_ended: bool = False) -> Identity | None:
    """None if no such process runs. One that has ended is known until its parent waits for it."""
    try:
        process = psutil.Process(pid)
        if not even_if_ended and process.status() == psutil.STATUS_ZOMBIE:
            return None
        return Identity(pid, round(_created(process), 2), _boot_id())
    except psutil.NoSuchProcess:
        return None


def machine() -> Identity:
    """The current boot of this machine, as pid 0."""
    boot = _created(psutil.Process(1)) if psutil.MACOS else psutil.boot_time()
    return Identity(0, 0, _boot_id() or str(boot))


def _created(process: psutil.Process) -> float:
    """When the process began, as a number that does not move when the clock is set."""
    if psutil.MACOS or psutil.NETBSD:
        # Only this private call gives the kernel's own value. `create_time` follows the clock.
        return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
    # Linux derives a start time from the boot time; other systems store it as it was.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def uptime() -> Uptime:
    """Linux and macOS each have one clock that counts sleep, and one that does not."""
    total, awake = (
        time.clock_gettime(getattr(time, name, time.CLOCK_MONOTONIC))
        for name in ("CLOCK_BOOTTIME", "CLOCK_UPTIME_RAW")
    )
    return Uptime(machine().boot_id, int(total), max(0, int(total - awake)))


def start_time(identity: Identity) -> float:
    return psutil.Process(identity.pid).create_time() if identity.pid else psutil.boot_time()


def is_running(identity: Identity) -> bool:
    try:
        return identify(identity.pid) == identity
    except psutil.AccessDenied:
        return False  # it was readable when it registered, so the pid has been reused


def is_suspended(pid: int) -> bool:
    """As after Ctrl-Z or SIGSTOP."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def tree(root: int) -> list[int]:
    """The pids of a process and its descendants."""
    try:
        return [root, *(child.pid for child in psutil.Process(root).children(recursive=True))]
    except psutil.NoSuchProcess:
        return []
    except (psutil.AccessDenied, PermissionError):
        # With /proc mounted hidepid, `children()` fails at the first process of another user.
        children = defaultdict(list)
        for process in psutil.process_iter(["ppid"]):
            children[process.info["ppid"]].append(process.pid)
        found = [root]
        for pid in found:
            found += children.pop(pid, [])
        return found


def has_new_child(parent: int, *, known: Container[int]) -> bool:
    """Whether it has started another process in the last seconds, even one that has ended."""
    with suppress(psutil.Error):
        children = [child for child in psutil.Process(parent).children() if child.pid not in known]
        return any(time.time() - child.create_time() < JUST_STARTED for child in children)
    return False


def read_pid(file: Path) -> int | None:
    """None if the file is missing. Lines after the first are ignored, as PostgreSQL writes them."""
    data = files.read(file)
    if data is None:
        return None
    line = next(iter(decode(data).strip().splitlines()), "").strip()
    if not (line.isdecimal() and len(line) <= 10 and 0 < int(line) < MAX_PID):
        starts = _("it starts with %s") % repr(shorten(line, 20))
        raise ValueError(starts if line else _("it is empty"))
    return int(line)


def root_pid() -> int:
    """The pid of this process or, if it is a worker that may be replaced, of its server."""
    if is_inside("gunicorn.workers."):
        return os.getppid()
    if is_inside("billiard.process") and is_inside("billiard.pool"):  # Celery's pool
        return os.getppid()
    if os.environ.get("RUN_MAIN") == "true" and is_inside("django.utils.autoreload"):
        return os.getppid()
    if is_inside(*_SPAWNED):
        import multiprocessing

        if (parent := multiprocessing.parent_process()) and parent.pid:
            return parent.pid
    return os.getpid()


def is_runserver() -> bool:
    """Django's development server, or another app's version of it."""
    apps = ("django.core", "daphne", "django_extensions")
    return is_inside(*(f"{app}.management.commands.runserver" for app in apps))


def is_gunicorn_master() -> bool:
    return is_inside("gunicorn.") and not is_inside("gunicorn.workers.")


def is_forking_a_helper() -> bool:
    """Whether the fork under way is multiprocessing's or Celery's, and not a server's."""
    return is_inside("multiprocessing.popen_fork", "billiard.popen_fork")


def is_inside(*modules: str) -> bool:
    """Whether any of these modules is on the call stack of this thread or the main thread.

    Checking `sys.modules` would not do, because other libraries import these servers.
    """
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    for top in filter(None, (sys._getframe(), main)):
        for frame, _line in traceback.walk_stack(top):
            module = str(frame.f_globals.get("__name__"))
            if module.startswith(modules):
                return True
            if module.endswith(".process") and frame.f_code.co_name == "_bootstrap":
                break  # a forked child began here, and the frames beyond are its parent's
    return False
