"""Start times, written down once per process, since the system's own move with the clock."""

from typing import Literal

from msgspec import Struct

from envhealth.infra import clock, files
from envhealth.markers import processes
from envhealth.markers.processes import Identity


class Record(Struct, frozen=True):
    identity: Identity
    started_at: str
    pidfile_written: int = 0


Sighting = Record | Literal["stopped", "never seen", "unknown"]


def make(name: str, identity: Identity, pidfile_written: int = 0) -> Record:
    known = files.recall(name, Record)
    if known and known.identity == identity:
        return Record(identity, known.started_at, pidfile_written)
    return Record(identity, clock.iso(processes.start_time(identity)), pidfile_written)


def keep(name: str, record: Record) -> None:
    if files.recall(name, Record) != record:
        files.remember(name, record)


def check(name: str) -> Sighting:
    """The process of that record, if it still runs."""
    record = files.recall(name, Record)
    if record is None:
        return "never seen"
    return record if processes.is_running(record.identity) else "stopped"
