"""How a marker brings sentences of its own. `words` has the usual ones, and fills these in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from msgspec import Struct

from envhealth.core.fields import Level, Value
from envhealth.core.state import IncidentState, Step

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    from envhealth.core.marker import Marker

    Label: TypeAlias = StrOrPromise  # text, or a lazy translation
else:
    Label = str
Tenses = tuple[Label, Label]  # what is wrong, and what was
Today = date | None  # a time on this day needs no date


class Trouble(Struct, frozen=True):
    """What is or was wrong with a marker."""

    value: Value
    level: Level
    cause: str = ""
    missing: tuple[str, ...] = ()
    since: int | None = None
    number: float | None = None  # the reading behind its band
    is_unstable: bool = False
    is_last_known: bool = False  # the marker cannot be read now
    values: Mapping[str, Value] = {}  # the whole baseline, if that is at hand


class Sentence(NamedTuple):
    """`text` starts with `gist`, and goes on with the details."""

    gist: str
    text: str


def _usual(*facts: object) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Phrases:
    """Where one of these gives None, the usual words are used.

    `trouble` and `title` give templates for `%(label)s`, `%(name)s`, `%(value)s`, `%(cause)s` and
    `%(missing)s`. A title may also use `%(duration)s` and `%(count)d`. What a template does not use
    is given after it, or in the notice's body.
    """

    trouble: Callable[[Trouble], Tenses | None] = _usual
    title: Callable[[Step], Label | None] = _usual
    value: Callable[[object, Today], str | None] = _usual
    move: Callable[[Step, Today], str | None] = _usual  # in place of `before → after`
    count: Callable[[int], str | None] = _usual  # a note on a step's count
    latest: Callable[[Today], str | None] = _usual  # a sentence after what is wrong now
    # An incident that is over. One that is for the public comes without its cause.
    past: Callable[["Marker", IncidentState, Today], Sentence | None] = _usual
    advice: Mapping[Value, Label] = field(default_factory=dict)  # for values that need their own


USUAL = Phrases()
