"""The three places that may hold the baseline, and the newest copy among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from envhealth.baseline import codec
from envhealth.core.state import State
from envhealth.infra import files, redis
from envhealth.models import Baseline

if TYPE_CHECKING:
    from redis import Redis

Kind = Literal["file", "redis", "mirror", "history"]

KEY = "anima:kv:env-health-baseline"
LOCAL: tuple[Kind, ...] = ("file", "mirror")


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
    return None if data is None else Copy(kind, codec.decode(data, place(kind)))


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
