"""What processes record about themselves in HOME: their names, start times and MCP counts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import psutil
from msgspec import Struct

from envhealth.core.text import shorten
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError, InvalidInputError
from envhealth.markers.processes import Identity, is_running, start_time

FILE = "env-health-processes"
LEGACY_FILE = "env-health-habitat"  # where older versions recorded the habitat
MAX_NAMES = 20

# 29 characters and ".started_at" are as long as a marker's key may be.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,28}")


MCP_FILE = "env-health-mcp"
MAX_MCP_COUNT = 1_000_000


class ProcessRecord(Struct, frozen=True):
    """`started_at` is computed once and stored, because the system's value moves with the clock."""

    identity: Identity
    started_at: str
    pidfile_written: int = 0


ProcessState = ProcessRecord | Literal["stopped", "never seen", "unknown"]


def make_record(name: str, identity: Identity, pidfile_written: int = 0) -> ProcessRecord:
    """A record for this process, with the start time already in the file `name`, if it has one."""
    known = files.read_record(name, ProcessRecord)
    if known and known.identity == identity:
        return ProcessRecord(identity, known.started_at, pidfile_written)
    return ProcessRecord(identity, clock.iso(start_time(identity)), pidfile_written)


def save_record(name: str, record: ProcessRecord) -> None:
    if files.read_record(name, ProcessRecord) != record:
        files.write_record(name, record)


def check_record(name: str) -> ProcessState:
    """The record in the file `name` if its process still runs, and otherwise why not."""
    record = files.read_record(name, ProcessRecord)
    if record is None:
        return "never seen"
    return record if is_running(record.identity) else "stopped"


Registrations = dict[str, list[ProcessRecord]]

# What this process last saw in each file, so that it can be written again if the file is lost.
_seen: dict[Path, Registrations] = {}


class _Stored(Struct):
    processes: Registrations


def check_name(name: object) -> str:
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    wanted = "must be an ASCII letter and up to 28 letters, digits, _ . or -"
    raise InvalidInputError("name", f"{wanted}, not {shorten(repr(name), 60)}.")


def read() -> Registrations:
    stored = (files.read_record(FILE, _Stored) or _Stored({})).processes
    valid = {name: found for name, found in stored.items() if not name or _NAME.fullmatch(name)}
    legacy = files.read_record(LEGACY_FILE, ProcessRecord)
    if legacy and legacy not in valid.setdefault("", []):
        valid[""].append(legacy)
    return valid


def oldest(records: list[ProcessRecord]) -> ProcessState:
    """Of the processes under one name, the one that is watched: the oldest that still runs."""
    by_age = sorted(records, key=lambda r: (r.identity.seconds_after_boot, r.identity.pid))
    running = (record for record in by_age if is_running(record.identity))
    return next(running, None) or ("stopped" if records else "never seen")


def register(name: str, identity: Identity) -> None:
    record = ProcessRecord(identity, clock.iso(start_time(identity)))
    seen = _seen.setdefault(files.path(FILE), {}).setdefault(name, [])
    if all(known.identity != identity for known in seen):
        seen.append(record)
    _add(name, record)


def renew() -> None:
    """Register again the running processes that HOME has lost since the last call."""
    file = files.path(FILE)
    with suppress(OSError, psutil.Error, EnvhealthError):  # the tick reports a HOME that fails
        stored = read()
        for name, records in list(_seen.get(file, {}).items()):
            for record in records:
                if record not in stored.get(name, []) and is_running(record.identity):
                    _add(name, record)
        _seen[file] = read()


def forget_gone() -> None:
    """Forget each name under which nothing runs. The habitat itself is never forgotten."""
    if gone := [name for name, found in read().items() if name and oldest(found) == "stopped"]:
        with _editing() as registrations:
            for name in gone:
                if oldest(registrations.get(name, [])) == "stopped":  # it may have just come back
                    del registrations[name]


def _add(name: str, record: ProcessRecord) -> None:
    if any(known.identity == record.identity for known in read().get(name, [])):
        return
    with _editing() as registrations:
        if name and len({*registrations, name} - {""}) > MAX_NAMES:
            raise EnvhealthError(
                f"{name} would be one more than the {MAX_NAMES} names allowed; "
                "`envhealth_tick --reset` forgets those that are gone"
            )
        running = {r.identity: r for r in registrations.get(name, []) if is_running(r.identity)}
        running.setdefault(record.identity, record)
        registrations[name] = list(running.values())


@contextmanager
def _editing() -> Iterator[Registrations]:
    with files.locked(files.path(FILE, ".json.lock"), wait=True):
        registrations = read()
        yield registrations
        files.write_record(FILE, _Stored(registrations))


class McpCounts(Struct, frozen=True):
    connected: int
    servers: int
    habitat: Identity | None


_seen_mcp: dict[Path, McpCounts] = {}


def read_mcp() -> McpCounts | None:
    return files.read_record(MCP_FILE, McpCounts)


def write_mcp(report: McpCounts) -> None:
    _seen_mcp[files.path(MCP_FILE)] = report
    files.write_record(MCP_FILE, report)


def renew_mcp() -> None:
    """Write the counts again if HOME has lost them since the last call."""
    with suppress(OSError):
        if report := read_mcp():
            _seen_mcp[files.path(MCP_FILE)] = report
        elif report := _seen_mcp.get(files.path(MCP_FILE)):
            write_mcp(report)
