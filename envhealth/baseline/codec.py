"""The stored document: ours, and FreeAnima's flat object of markers."""

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import lru_cache

import msgspec
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import text
from envhealth.core.state import FORMAT, State, Value
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError

FREEANIMA_ZONE = timezone(timedelta(hours=8))  # its start time has no offset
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
    """Never more than can be read back: the oldest waiting history goes first, then pushes."""
    data = msgspec.json.encode(state)
    while len(data) > files.MAX_SIZE and (state.unrecorded or state.outbox):
        if state.unrecorded:
            state = replace(state, unrecorded=state.unrecorded[len(state.unrecorded) // 4 + 1 :])
        else:
            state = replace(state, outbox=state.outbox[1:])
        data = msgspec.json.encode(state)
    return data


@lru_cache(maxsize=4)  # every turn reads the document that the last tick wrote
def decode(data: bytes, place: str) -> State:
    """Raise ValueError, with the cause, for a corrupt document."""
    source = text.decode(data)
    if not source.strip():
        raise ValueError(_("it is empty"))
    try:
        document = msgspec.json.decode(source)
    except RecursionError:
        raise ValueError(_("it is nested too deeply")) from None
    if not isinstance(document, dict):
        raise ValueError(_("it is not a JSON object"))

    number = document.get("format")
    if type(number) is int and number > FORMAT:
        raise NewerFormatError(
            _(
                "The baseline in %(place)s has format %(found)d, and this version reads format "
                "%(known)d; upgrade envhealth. Nothing was changed."
            )
            % {"place": place, "found": number, "known": FORMAT}
        )
    if "markers" not in document:
        state = _flat(document)
    elif number == FORMAT:
        state = msgspec.convert(document, State)
    else:
        raise ValueError(_("it has no known format number"))
    if not state.markers:
        raise ValueError(_("it holds no markers"))
    return state


def _flat(document: dict[str, object]) -> State:
    markers = {}
    for key in FREEANIMA_KEYS:
        with suppress(msgspec.ValidationError):
            markers[key] = msgspec.convert(document.get(key), Value)
    with suppress(KeyError, ValueError, OverflowError):
        started = datetime.fromisoformat(str(markers["boot_started_at"]))
        markers["boot_started_at"] = clock.iso(
            started.replace(tzinfo=started.tzinfo or FREEANIMA_ZONE)
        )
    return State(markers=markers, sequence=0)
