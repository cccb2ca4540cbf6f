"""One marker at one tick: what the stages of the decision pass from one to the next."""

from typing import Literal

from msgspec import Struct

from envhealth.core.marker import Marker
from envhealth.core.reading import Reading
from envhealth.core.severity import Severity
from envhealth.core.state import UNKNOWN, Flap, Step, Track, Value

Muting = Literal["", "dev", "ignored", "silenced"]


class Case(Struct, frozen=True, kw_only=True):
    # The facts, which no stage changes.
    marker: Marker
    now: int
    reading: Reading
    value: Value
    before: Value | None  # None if the marker is new to the baseline
    known: Value  # the last value that was really read, else `before`, else unknown
    since: int | None  # when `before` began
    was: Track
    muting: Muting
    # The outcome: what to store, and what to tell.
    track: Track
    flap: Flap | None
    step: Step | None = None
    within_range: bool = False  # it has moved, and that is not even history

    @property
    def blind(self) -> bool:
        """Whether this tick has learned nothing of the marker's real value."""
        return self.value == UNKNOWN or bool(self.reading.fault)

    def to_step(self, severity: Severity) -> Step:
        before = self.known if self.before is None else self.before
        return Step(
            self.now,
            before,
            self.value,
            severity,
            known=None if self.known == before else self.known,
            reading=self.track.reading,
            cause=self.reading.cause,
            refused=self.reading.fault == "refused",
        )
