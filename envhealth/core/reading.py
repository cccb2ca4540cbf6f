"""What a probe has found, before it becomes a marker's value."""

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
