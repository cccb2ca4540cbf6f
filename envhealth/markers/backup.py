"""A copy of the registrations and the MCP counts for the tick's state, in case HOME is wiped.

The next tick writes them back. This is the only way in which HOME is mended.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from envhealth.core.state import State
from envhealth.markers import mcp
from envhealth.markers.processes import registration


def take(state: State) -> State:
    lives = {name: registration.latest(found) for name, found in registration.read().items()}
    records = {registration.FILE: lives, mcp.FILE: mcp.read()}
    copy = {name: msgspec.json.encode(found).decode() for name, found in records.items() if found}
    return replace(state, observed=replace(state.observed, from_home=copy))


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
