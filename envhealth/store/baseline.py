"""The three places that may hold the baseline, and the newest copy among them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import msgspec
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import text
from envhealth.core.state import FORMAT, State, Value
from envhealth.infra import clock, files, redis
from envhealth.infra.errors import EnvhealthError
from envhealth.models import Baseline

if TYPE_CHECKING:
    from redis import Redis

Kind = Literal["file", "redis", "mirror", "history"]

KEY = "anima:kv:env-health-baseline"
LOCAL: tuple[Kind, ...] = ("file", "mirror")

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


@dataclass(frozen=True)
class Copy:
    kind: Kind
    state: State


def path(kind: Kind) -> Path:
    return files.path("env-health-baseline" if kind == "file" else "env-health-mirror")


def place(kind: Kind) -> str:
    if kind == "history":
        return Baseline._meta.db_table
    return redis.key(KEY) if kind == "redis" else str(path(kind))


def read(kind: Kind) -> Copy | None:
    """None if there is no such copy, ValueError if it is corrupt."""
    return parse(kind, get(redis.client()) if kind == "redis" else files.read(path(kind)))


def parse(kind: Kind, data: bytes | None) -> Copy | None:
    return None if data is None else Copy(kind, decode(data, place(kind)))


def newest(copies: Iterable[Copy | None]) -> Copy | None:
    """A tie goes to the file, which is waiting to move, and then to Redis."""
    return max(
        filter(None, copies),
        key=lambda copy: (copy.state.sequence, copy.kind == "file", copy.kind == "redis"),
        default=None,
    )


def get(client: "Redis") -> bytes | None:
    from redis.exceptions import ResponseError

    try:
        return cast("bytes | None", client.get(redis.key(KEY)))
    except ResponseError as error:
        if str(error).startswith("WRONGTYPE"):
            raise ValueError("it is not a string") from None
        raise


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
