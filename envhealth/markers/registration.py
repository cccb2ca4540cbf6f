"""The processes that have registered in HOME, by name. The habitat's own name is empty."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from msgspec import Struct

from envhealth.core.text import shorten
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError, InvalidInputError
from envhealth.markers.processes import Identity, is_running, start_time
from envhealth.probes.records import Record, Sighting

FILE = "env-health-processes"
SINGLE = "env-health-habitat"  # where version 0.1 keeps the one process that it knows
MAX_NAMES = 20

# 29 characters and ".started_at" are as long as a marker's key may be.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,28}")

Roster = dict[str, list[Record]]

# What this process has written or seen in each file, to put back if the file is lost.
_seen: dict[Path, Roster] = {}


class _Stored(Struct):
    processes: Roster


def check_name(name: object) -> str:
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    wanted = "must be an ASCII letter and up to 28 letters, digits, _ . or -"
    raise InvalidInputError("name", f"{wanted}, not {shorten(repr(name), 60)}.")


def read() -> Roster:
    stored = (files.recall(FILE, _Stored) or _Stored({})).processes
    roster = {name: found for name, found in stored.items() if not name or _NAME.fullmatch(name)}
    if (single := files.recall(SINGLE, Record)) and single not in roster.setdefault("", []):
        roster[""].append(single)
    return roster


def oldest(records: list[Record]) -> Sighting:
    """The process that counts among those of one name: the oldest that still runs."""
    by_age = sorted(records, key=lambda r: (r.identity.seconds_after_boot, r.identity.pid))
    running = (record for record in by_age if is_running(record.identity))
    return next(running, None) or ("stopped" if records else "never seen")


def register(name: str, identity: Identity) -> None:
    record = Record(identity, clock.iso(start_time(identity)))
    seen = _seen.setdefault(files.path(FILE), {}).setdefault(name, [])
    if all(known.identity != identity for known in seen):
        seen.append(record)
    _add(name, record)


def renew() -> None:
    """Put back the running processes that HOME has lost since the last call."""
    file = files.path(FILE)
    with suppress(OSError, psutil.Error, EnvhealthError):  # the tick reports a HOME that fails
        present = read()
        for name, records in list(_seen.get(file, {}).items()):
            for record in records:
                if record not in present.get(name, []) and is_running(record.identity):
                    _add(name, record)
        _seen[file] = read()


def forget_gone() -> None:
    """Forget each name under which nothing runs. The habitat itself is never forgotten."""
    if gone := [name for name, found in read().items() if name and oldest(found) == "stopped"]:
        with _editing() as roster:
            for name in gone:
                if oldest(roster.get(name, [])) == "stopped":  # it may have just come back
                    del roster[name]


def _add(name: str, record: Record) -> None:
    if any(known.identity == record.identity for known in read().get(name, [])):
        return
    with _editing() as roster:
        if name and len({*roster, name} - {""}) > MAX_NAMES:
            raise EnvhealthError(
                f"{name} would be one more than the {MAX_NAMES} names allowed; "
                "`envhealth_tick --reset` forgets those that are gone"
            )
        running = {r.identity: r for r in roster.get(name, []) if is_running(r.identity)}
        running.setdefault(record.identity, record)
        roster[name] = list(running.values())


@contextmanager
def _editing() -> Iterator[Roster]:
    with files.locked(files.path(FILE, ".json.lock"), wait=True):
        roster = read()
        yield roster
        files.remember(FILE, _Stored(roster))
