"""A silence: changes wait, and are told as one story when it is over."""

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions
from envhealth.core.marker import Marker
from envhealth.core.severity import worst
from envhealth.core.state import Change, State, Text, Time

LONGEST = 7 * 86400


class Silence(Struct, frozen=True):
    """`keys` is None for all markers. Of two copies, the one with the higher `serial` is newer."""

    serial: int
    until: Time
    keys: tuple[Text, ...] | None = None
    reason: Text = ""

    def is_active(self, now: int) -> bool:
        """A clock that is set far back must not make it last for ever."""
        return 0 < self.until - now <= LONGEST + 86400

    def covers(self, key: str) -> bool:
        return self.keys is None or key in self.keys


def story(change: Change, state: State, marker: Marker) -> Change:
    """The change after its silence: as severe as what still stands, and no more."""
    origin = next((s for s in change.steps if s.silenced), change.steps[0]).origin
    *earlier, last = (replace(s, severity="info") if s.silenced else s for s in change.steps)
    severity = worst([last.severity, conditions.standing(state, marker, origin)])
    return Change(change.key, (*earlier, replace(last, severity=severity)), change.omitted)
