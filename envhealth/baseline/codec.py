"""The stored document: ours, and FreeAnima's flat object of markers."""

from contextlib import suppress

import msgspec

from envhealth.core import text
from envhealth.core.state import FORMAT, State, Value
from envhealth.errors import EnvhealthError

FREEANIMA_KEYS = (
    "hostname",
    "os",
    "timezone",
    "hub_version",
    "boot_started_at",
    "postgres",
    "redis",
    "rss_band",
    "mcp_connected",
    "mcp_servers",
    "disk_free_band",
)


class NewerFormatError(EnvhealthError):
    pass


def encode(state: State) -> bytes:
    return msgspec.json.encode(state)


def decode(data: bytes, place: str) -> State:
    """Raise ValueError, with the cause, for a corrupt document."""
    source = text.decode(data)
    if not source.strip():
        raise ValueError("it is empty")
    try:
        document = msgspec.json.decode(source)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")

    number = document.get("format")
    if type(number) is int and number > FORMAT:
        raise NewerFormatError(
            f"The baseline in {place} has format {number}, and this version reads format {FORMAT}; "
            "upgrade envhealth. Nothing was changed."
        )
    if "markers" not in document:
        state = _flat(document)
    elif number == FORMAT:
        state = msgspec.convert(document, State)
    else:
        raise ValueError("it has no known format number")
    if not state.markers:
        raise ValueError("it holds no markers")
    return state


def _flat(document: dict[str, object]) -> State:
    markers = {}
    for key in FREEANIMA_KEYS:
        with suppress(msgspec.ValidationError):
            markers[key] = msgspec.convert(document.get(key), Value)
    return State(markers=markers, sequence=0)
