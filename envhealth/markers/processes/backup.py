"""A copy of the registrations and the MCP counts for the tick's state, in case HOME is wiped.

A process that still runs can write them again. One that has died cannot, and would be forgotten.
"""

from contextlib import suppress

import msgspec

from envhealth.markers import mcp
from envhealth.markers.processes import registration


def take() -> dict[str, str]:
    records = {registration.FILE: registration.read(), mcp.FILE: mcp.read()}
    return {name: msgspec.json.encode(found).decode() for name, found in records.items() if found}


def restore(copy: dict[str, str]) -> bool:
    """Write back what HOME has lost, and return whether there was anything."""
    has_written = False
    with suppress(KeyError, ValueError):
        processes = msgspec.json.decode(copy[registration.FILE], type=registration.Registrations)
        has_written = registration.add_lost(processes)
    with suppress(KeyError, ValueError):
        counts = msgspec.json.decode(copy[mcp.FILE], type=mcp.McpCounts)
        if mcp.read() is None:
            mcp.write(counts)
            has_written = True
    return has_written
