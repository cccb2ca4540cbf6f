"""Processes: which one is the habitat, whether it still runs, and how much memory it holds."""

import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
from msgspec import Meta, Struct

from envhealth import home
from envhealth.core.text import decode, shorten

MAX_PID = 1 << 31
_SPAWNING_SERVERS = ("uvicorn", "hypercorn", "granian")


class Identity(Struct, frozen=True):
    """Tells a process from a later one with its pid. No part of it moves with the clock."""

    pid: Annotated[int, Meta(ge=0, lt=MAX_PID)]
    seconds_after_boot: float
    boot_id: str


def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def identify(pid: int) -> Identity | None:
    """None if no such process runs."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Linux derives a start time from the boot time; other systems store it as it was.
        origin = psutil.boot_time() if psutil.LINUX else 0
        return Identity(pid, round(process.create_time() - origin, 2), _boot_id())
    except psutil.NoSuchProcess:
        return None


def machine() -> Identity:
    """The present boot of this machine, as pid 0."""
    return Identity(0, 0, _boot_id() or str(psutil.boot_time()))


def start_time(identity: Identity) -> float:
    return psutil.Process(identity.pid).create_time() if identity.pid else psutil.boot_time()


def root_pid() -> int:
    """This process or, if it is a worker that its server may replace, that server."""
    frames = traceback.walk_stack(None)
    if any(f.f_globals.get("__name__", "").startswith("gunicorn.workers.") for f, _ in frames):
        return os.getppid()
    if os.environ.get("RUN_MAIN") == "true":  # the child of runserver's reloader
        return os.getppid()
    if any(server in sys.modules for server in _SPAWNING_SERVERS):
        import multiprocessing

        if (parent := multiprocessing.parent_process()) and parent.pid:
            return parent.pid
    return os.getpid()


def tree_rss(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total


def read_pid(file: Path) -> int | None:
    """None if the file is missing. Lines after the first are ignored, as PostgreSQL writes them."""
    data = home.read(file)
    if data is None:
        return None
    line = next(iter(decode(data).strip().splitlines()), "").strip()
    if not (line.isdecimal() and len(line) <= 10 and 0 < int(line) < MAX_PID):
        raise ValueError(f"it starts with {shorten(line, 20)!r}" if line else "it is empty")
    return int(line)
