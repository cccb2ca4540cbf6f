"""The zone in which cron reads a schedule. This process's own is Django's, which sets TZ."""

import os
import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import psutil

from envhealth.conf.parsers import parse_zone
from envhealth.core.text import quoted

MACHINE_ZONE = Path("/etc/localtime")
FIRST_PID = 1
CRON_DAEMONS = {"cron", "crond", "cronie", "dcron", "fcron", "supercronic"}
INIT_SYSTEMS = {"systemd", "init", "launchd"}

Zone = tuple[str, tzinfo]  # its name, and its rules


def of_cron() -> Zone:
    """Cron follows its own TZ before the machine's zone. Raise ValueError if that names no zone."""
    variable = _variable_of_cron()
    if variable is None:
        return _from_file(MACHINE_ZONE)
    name = variable.removeprefix(":")
    if not name:
        return "UTC", UTC
    if name.startswith("/"):
        return _from_file(Path(name))
    with suppress(ValueError):
        return name, parse_zone(name)
    # POSIX counts the hours westwards, so that `CST-8` is China's time.
    if fixed := re.fullmatch(r"(?:[A-Za-z]{3,}|<[^>]+>)([+-]?)([01]?\d)(?::([0-5]\d))?", name):
        west = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return name, timezone(west if fixed[1] == "-" else -west)
    raise ValueError(f"must be given in JOBS, because cron's TZ, {quoted(name)}, names no zone")


def _variable_of_cron() -> str | None:
    """In a container, cron inherits TZ from process 1."""
    try:
        first = psutil.Process(FIRST_PID)
        variable = _variable_of_container(first)
        daemons = first.children(recursive=True) if variable is not None else []
    except (psutil.Error, OSError):
        return None
    # A daemon that was started with another environment, as by `service cron start`, knows best.
    for process in daemons:
        with suppress(psutil.Error, OSError):
            if process.name() in CRON_DAEMONS and (environment := process.environ()):
                return environment.get("TZ")
    return variable


def _variable_of_container(first: psutil.Process) -> str | None:
    with suppress(psutil.AccessDenied):
        return first.environ().get("TZ")
    if first.name() in INIT_SYSTEMS:  # no container, so our own TZ is only a user's preference
        return None
    # Process 1 is another user's. Our oldest ancestor has the nearest copy of its environment.
    own = psutil.Process()
    for process in [*reversed(own.parents()), own]:
        with suppress(psutil.Error):
            return process.environ().get("TZ")
    return None


def _from_file(path: Path) -> Zone:
    name = os.path.realpath(path).rpartition("zoneinfo/")[2]
    try:
        with path.open("rb") as file:
            return name, ZoneInfo.from_file(file)
    except (OSError, ValueError):
        return "UTC", UTC
