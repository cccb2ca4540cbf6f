"""What a probe returns, and what a tick makes of that."""

from typing import Literal

from msgspec import Struct

from envhealth.core.fields import Level
from envhealth.core.text import one_line, shorten

MAX_CAUSE = 200

# What a change of value means for flap damping.
Flapping = Literal[
    "counts",
    "exempt",  # it has a known reason, so it does not count
    "clears",  # nor do the changes before it
    "inherited",  # it follows another marker, which is unstable
]


class Reading(Struct, frozen=True):
    """The result of a probe. A probe may return one instead of a bare value, to add a detail.

    `value` is what was measured, before any bands apply. `detail` is shown as the cause.
    """

    value: object = None
    detail: str = ""


class Observation(Struct, frozen=True):
    """All that a tick knows of one marker: its reading, and what its subject has added to that."""

    value: object = None  # before any bands apply
    cause: str = ""
    # What an incident keeps in place of `cause`, if that has a passing part such as a forecast.
    lasting_cause: str | None = None
    missing: tuple[str, ...] = ()  # for a count of things, the names of those that it lacks
    count: int = 0  # of the events behind it, such as restarts or failed calls
    # `failed` if the probe raised or timed out, and `refused` if its server does not accept writes.
    fault: Literal["", "failed", "refused"] = ""
    level: Level = "ok"  # for trouble that the value alone does not show

    # These are set where a record tells more than the time of the tick does.
    began_at: int | None = None  # when the trouble began
    is_approximate: bool = False  # it began only at about that time
    ended_at: int | None = None  # when the trouble that is gone now ended
    # For trouble that is known only from events, such as failed calls: the time of the latest.
    last_event_at: int | None = None
    recovered_at: int | None = None  # when the first sign of that came, if that was later
    passed: tuple[str, ...] = ()  # the ids of incidents that began and ended since the last tick

    is_silent: bool = False  # a change of value makes no notice
    is_side_effect: bool = False  # of another marker's trouble, so it is `info` and is not pushed
    flapping: Flapping = "counts"


NOT_MEASURED = Observation()


def as_cause(text: str) -> str:
    return shorten(one_line(text), MAX_CAUSE)


def naming(missing: tuple[str, ...]) -> str:
    """The cause that is stored beside a list of names, for those who read only the cause."""
    return as_cause(", ".join(missing))
