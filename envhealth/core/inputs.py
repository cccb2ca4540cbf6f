"""The inputs of a decision: the readings, the settings and the silences."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.observation import Observation
from envhealth.core.silences import Silence
from envhealth.core.state import UNKNOWN, Event, Flap, MarkerState, Severity, State, Step, Uptime

Muting = Literal["", "ignored", "silenced"]


class Pause(Struct, frozen=True):
    """A long gap between the last tick and this one."""

    began: int
    reason: Literal["", "rebooted", "slept"]


class MarkerCheck(Struct, frozen=True, kw_only=True):
    """One marker at one tick. Each of `stages.STAGES` takes one and returns an updated one."""

    # Inputs, which no stage changes.
    marker: Marker
    now: int
    observed: Observation
    value: Value
    before: Value | None  # None if the marker is new to the baseline
    known: Value  # see `State.known`
    since: int | None  # when `before` began
    previous: MarkerState
    muting: Muting
    # Outputs: what to store, and the step to report.
    marker_state: MarkerState
    flap: Flap | None
    step: Step | None = None
    is_unremarkable: bool = False  # a change that needs no history row, as within a range

    @property
    def unreadable(self) -> bool:
        """Whether this tick failed to learn the marker's real value."""
        return self.value == UNKNOWN or bool(self.observed.fault)

    def storing(self, **fields: Any) -> Self:
        """A copy with these fields of `marker_state` replaced."""
        return replace(self, marker_state=replace(self.marker_state, **fields))

    def to_step(self, event: Event, severity: Severity) -> Step:
        before = self.known if self.before is None else self.before
        condition = self.marker_state.condition
        return Step(
            self.now,
            before,
            self.value,
            severity,
            event,
            level=condition.level if condition else "ok",
            known=None if self.known == before else self.known,
            reading=self.marker_state.reading,
            cause=self.observed.cause,
            missing=self.observed.missing,
            count=self.observed.count,
            refused=self.observed.fault == "refused",
        )


class TickInput(Struct, frozen=True, kw_only=True):
    """Everything that a decision needs besides the stored state."""

    now: int
    identity: str  # a new nonce, used if the state changes
    markers: Mapping[str, Marker]
    observations: Mapping[str, Observation]
    inbox_down: bool = False
    ignored: Collection[str] = ()  # the keys that IGNORE or DEV hide
    silences: Collection[Silence] = ()
    targets: Collection[str] = ()  # the digests of the push targets
    remind_after: float = 0  # seconds
    uptime: Uptime | None = None
    pause: Pause | None = None
    # Markers that another outage, such as PostgreSQL's, keeps from being read. They stay the same.
    postponed: Collection[str] = ()
    # Whether a stored marker that has no reading may come back, or has been removed for good.
    may_return: Callable[[str], bool] = lambda key: False

    def is_silenced(self, key: str) -> bool:
        return any(silence.covers(key) for silence in self.silences)

    def muting(self, key: str) -> Muting:
        """Why the marker's changes are not reported now. Empty if they are."""
        if key in self.ignored:
            return "ignored"
        return "silenced" if self.is_silenced(key) else ""

    def start_check(self, old: State, key: str) -> MarkerCheck:
        marker, observed = self.markers[key], self.observations[key]
        marker_state = old.marker_state(key)
        known = old.known(key) if key in old.markers or marker.initial is None else marker.initial
        return MarkerCheck(
            marker=marker,
            now=self.now,
            observed=observed,
            value=marker.failed if observed.fault else marker.value(observed.value, known),
            before=old.markers.get(key, marker.initial),
            known=known,
            since=old.since.get(key),
            previous=marker_state,
            muting=self.muting(key),
            marker_state=marker_state,
            flap=old.flaps.get(key),
        )
