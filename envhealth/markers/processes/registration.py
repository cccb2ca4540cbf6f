"""What processes record about themselves in HOME: their names, and each time that they start."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal
from uuid import uuid4

import psutil
from msgspec import Struct
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.validate import is_name
from envhealth.markers.processes.rules import Start
from envhealth.markers.processes.system import (
    INTERPRETER,
    Identity,
    is_running,
    is_runserver,
    start_time,
)

FILE = "env-health-processes"
MAX_NAMES = 20
MAX_STARTS = 100  # for each name
NAME_LENGTH = 29  # with ".started_at", as long as a marker's key may be


class ProcessRecord(Struct, frozen=True):
    """`started_at` is computed once and stored, because the system's value moves with the clock."""

    identity: Identity
    started_at: str
    pidfile_written: int = 0
    version: str = ""
    interpreter: str = ""  # see `processes.INTERPRETER`. Empty if a worker registered its server.
    stopped_on_purpose: bool = False
    is_dev: bool = False  # it is `runserver`
    ticks: bool = False  # the ticks run in it, and so end with it
    is_command: bool = False  # `envhealth_run --habitat` has started it
    exit_cause: str = ""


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
    starts: dict[str, list[Start]] = {}


def read() -> Registrations:
    return _read().processes


def read_starts() -> dict[str, list[Start]]:
    """By name, each start that followed an earlier process."""
    return _read().starts


def _read() -> _Stored:
    stored = files.read_record(FILE, _Stored) or _Stored({})
    valid = {
        name: r for name, r in stored.processes.items() if not name or is_name(name, NAME_LENGTH)
    }
    return _Stored(valid, {name: found for name, found in stored.starts.items() if name in valid})


def oldest(records: list[ProcessRecord]) -> ProcessState:
    """Of the processes under one name, the one that is watched: the oldest that still runs."""
    by_age = sorted(records, key=lambda r: (r.identity.seconds_after_boot, r.identity.pid))
    running = (record for record in by_age if is_running(record.identity))
    return next(running, None) or ("stopped" if records else "never seen")


def register(
    name: str, identity: Identity, is_planned: Callable[[], bool] = lambda: False, **kind: bool
) -> None:
    """`is_planned` is asked only if this is a new start. `kind` sets `ticks` or `is_command`."""
    own = INTERPRETER if identity.pid == os.getpid() else ""
    started_at = clock.iso(start_time(identity))
    record = ProcessRecord(identity, started_at, 0, conf.version, own, is_dev=is_runserver())
    record = replace(record, **kind)
    files.claim()
    seen = _seen.setdefault(files.path(FILE), {}).setdefault(name, [])
    if all(known.identity != identity for known in seen):
        seen.append(record)
    if not _has(read().get(name, []), record):
        _add(name, record, is_planned=is_planned())


def note_exit(pid: int, cause: str = "") -> None:
    """Record why the process ends. Without a cause it is on purpose, and the next start planned.

    The first cause stands: a Python program knows more of its crash than its exit status shows.
    """
    if any(record.identity.pid == pid for records in read().values() for record in records):
        with _editing() as stored:
            for records in stored.processes.values():
                for n, record in enumerate(records):
                    is_noted = record.exit_cause or record.stopped_on_purpose
                    if record.identity.pid == pid and not is_noted:
                        records[n] = replace(record, exit_cause=cause, stopped_on_purpose=not cause)


def has_command() -> bool:
    """Whether the habitat is a program that `envhealth_run --habitat` starts."""
    with suppress(OSError):
        return any(record.is_command for record in read().get("", []))
    return False


def renew() -> None:
    """Register again the running processes that HOME has lost since the last call."""
    file = files.path(FILE)
    with suppress(OSError, psutil.Error, EnvhealthError):  # the tick reports a HOME that fails
        stored = read()
        for name, records in list(_seen.get(file, {}).items()):
            for record in records:
                is_lost = all(r.identity != record.identity for r in stored.get(name, []))
                if is_lost and is_running(record.identity):
                    _add(name, record, is_planned=True)
        _seen[file] = read()


def add_lost(earlier: Registrations) -> bool:
    """Add the names that HOME no longer has, and return whether there were any."""
    if earlier.keys() <= read().keys():
        return False
    with _editing() as stored:
        stored.processes = earlier | stored.processes
    return True


def forget_gone(names: Collection[str]) -> None:
    """Forget those of these names under which nothing runs."""
    if names:
        with _editing() as stored:
            for name in names:
                if oldest(stored.processes.get(name, [])) == "stopped":
                    del stored.processes[name]


def _has(records: list[ProcessRecord], record: ProcessRecord) -> bool:
    return any(r.identity == record.identity and not _is_exec(r, record) for r in records)


def _is_exec(earlier: ProcessRecord, later: ProcessRecord) -> bool:
    """Whether one process has replaced its program between these two records."""
    interpreters = {earlier.interpreter, later.interpreter} - {""}
    return earlier.identity == later.identity and len(interpreters) == 2


def _add(name: str, record: ProcessRecord, *, is_planned: bool) -> None:
    with _editing() as stored:
        earlier = stored.processes.get(name, [])
        if _has(earlier, record):
            return
        if name and len({*stored.processes, name} - {""}) > MAX_NAMES:
            raise EnvhealthError(
                f"{name} would be one more than the {MAX_NAMES} names allowed; "
                "`envhealth_tick --forget` forgets those that are gone"
            )
        if record.is_command:  # it takes over from the ready site, which only stood in for it
            earlier = [r for r in earlier if r.is_command or not is_running(r.identity)]
        running = [r for r in earlier if r.identity != record.identity and is_running(r.identity)]
        if any(_is_exec(known, record) for known in earlier):
            record = replace(record, started_at=clock.iso(clock.now()))
        if earlier:
            record = record if running else _after(earlier[-1], record)
            start = Start(
                uuid4().hex[:12],
                clock.now(),
                record.started_at,
                is_new_version=earlier[-1].version not in ("", record.version),
                is_planned=is_planned or earlier[-1].stopped_on_purpose or earlier[-1].is_dev,
                is_beside_another=bool(running),
                exit_cause=earlier[-1].exit_cause,
            )
            stored.starts[name] = [*stored.starts.get(name, []), start][-MAX_STARTS:]
        stored.processes[name] = [*running, record]


def _after(earlier: ProcessRecord, record: ProcessRecord) -> ProcessRecord:
    """Start times are whole seconds. Make sure that a quick restart gets a later one."""
    with suppress(ValueError):
        then, now = (datetime.fromisoformat(r.started_at).timestamp() for r in (earlier, record))
        if 0 <= then - now < 60:
            return replace(record, started_at=clock.iso(then + 1))
    return record


@contextmanager
def _editing() -> Iterator[_Stored]:
    with files.locked(files.path(FILE, ".json.lock"), wait=True):
        stored = _read()
        yield stored
        files.write_record(FILE, stored)


def has_replaced_its_program(identity: Identity) -> bool:
    """Whether this process is the habitat, and registered as that before an `os.execv`."""
    earlier = [r.interpreter for r in read().get("", []) if r.identity == identity]
    return identity.pid == os.getpid() and bool(set(earlier) - {"", INTERPRETER})
