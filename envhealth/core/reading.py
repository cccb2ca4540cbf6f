"""What a probe has found, before it becomes a marker's value."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Literal

from msgspec import Struct

MAX_CAUSE = 200


class Reading(Struct, frozen=True):
    """A probe may return one of these in place of a bare reading, to give its cause.

    `fault` is `failed` if the probe raised or overran, and `refused` if its server answered but
    takes no writes.
    """

    raw: object = None
    cause: str = ""
    fault: Literal["", "failed", "refused"] = ""


def plain(raw: object) -> object:
    """Python's own number for one of NumPy's or a Decimal, which could not be stored."""
    if isinstance(raw, bool) or not isinstance(raw, Real | Decimal):
        return raw
    return int(raw) if isinstance(raw, Integral) else float(raw)
