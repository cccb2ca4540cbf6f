"""The MCP counts that the habitat last reported, in a file in HOME."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envhealth.infra import files
from envhealth.markers.processes.system import INTERPRETER, Identity

FILE = "env-health-mcp"
MAX_COUNT = 1_000_000
MAX_NAMES = 20


class McpCounts(Struct, frozen=True):
    connected: int
    servers: int
    habitat: Identity | None  # None until a tick finds out whose they are
    interpreter: str = ""
    missing: tuple[str, ...] = ()  # the names of those that are not connected


# What this process last saw in each file, so that it can be written again if the file is lost.
_seen: dict[Path, McpCounts] = {}


def read() -> McpCounts | None:
    return files.read_record(FILE, McpCounts)


def write(counts: McpCounts) -> None:
    _seen[files.path(FILE)] = counts
    files.write_record(FILE, counts)


def forget_connections() -> None:
    """After `os.execv`. Counts that the new program has reported already are kept."""
    if (counts := read()) and counts.interpreter != INTERPRETER:
        write(replace(counts, connected=0, missing=()))


def renew() -> None:
    """Write the counts again if HOME has lost them since the last call."""
    with suppress(OSError):
        if counts := read():
            _seen[files.path(FILE)] = counts
        elif counts := _seen.get(files.path(FILE)):
            write(counts)
