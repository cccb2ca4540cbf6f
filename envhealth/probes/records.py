"""Start times, written down once per process, since the system's own move with the clock."""

from typing import Literal

from msgspec import Struct

from envhealth import clock, home
from envhealth.probes import process
from envhealth.probes.process import Identity


class Record(Struct, frozen=True):
    identity: Identity
    started_at: str
    pidfile_written: int = 0


Sighting = Record | Literal["stopped", "never seen", "unknown"]


def make(name: str, identity: Identity, pidfile_written: int = 0) -> Record:
    known = home.recall(name, Record)
    if known and known.identity == identity:
        return Record(identity, known.started_at, pidfile_written)
    return Record(identity, clock.iso(process.start_time(identity)), pidfile_written)


def keep(name: str, record: Record) -> None:
    if home.recall(name, Record) != record:
        home.remember(name, record)


def check(name: str) -> Sighting:
    """The process of that record, if it still runs."""
    record = home.recall(name, Record)
    if record is None:
        return "never seen"
    return record if process.is_running(record.identity) else "stopped"
