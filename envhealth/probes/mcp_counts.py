"""The counts of MCP servers that the habitat last reported, kept in HOME."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from envhealth.infra import files
from envhealth.markers.processes import Identity

FILE = "env-health-mcp"
MAX = 1_000_000


class Report(Struct, frozen=True):
    connected: int
    servers: int
    habitat: Identity | None


_seen: dict[Path, Report] = {}


def read() -> Report | None:
    return files.recall(FILE, Report)


def write(report: Report) -> None:
    _seen[files.path(FILE)] = report
    files.remember(FILE, report)


def renew() -> None:
    """Put back a report that HOME has lost since the last call."""
    with suppress(OSError):
        if report := read():
            _seen[files.path(FILE)] = report
        elif report := _seen.get(files.path(FILE)):
            write(report)
