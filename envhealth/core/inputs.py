"""All that a decision takes from outside."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.marker import Marker, Reading
from envhealth.core.state import (
    UNKNOWN,
    Flap,
    Severity,
    State,
    Step,
    Text,
    Time,
    Track,
    Trail,
    Value,
)

MAX_SILENCE = 7 * 86400

Muting = Literal["", "dev", "ignored", "silenced"]


class Silence(Struct, frozen=True):
    """`keys` is None for all markers. Of two copies, the one with the higher `serial` is newer."""

    serial: int
    until: Time
    keys: tuple[Text, ...] | None = None
    reason: Text = ""

    def is_active(self, now: int) -> bool:
        """A clock that is set far back must not make it last for ever."""
        return 0 < self.until - now <= MAX_SILENCE + 86400

    def covers(self, key: str) -> bool:
        return self.keys is None or key in self.keys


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


class Present(Struct, frozen=True, kw_only=True):
    now: int
    identity: str  # a fresh random name, for the new state if it needs one
    markers: Mapping[str, Marker]
    readings: Mapping[str, Reading]
    host_key: str = ""
    inbox_down: bool = False
    pushes: bool = False
    dev: bool = False
    ignored: Collection[str] = ()
    silence: Silence | None = None
    # Whether a marker without a reading may come back, rather than having been removed.
    is_awaited: Callable[[str], bool] = lambda key: False

    def is_silenced(self, key: str) -> bool:
        return self.silence is not None and self.silence.covers(key)

    def case(self, old: State, key: str) -> Case:
        marker, reading = self.markers[key], self.readings[key]
        track, known = old.track(key), old.known(key)
        if marker.forecast and reading == Reading():
            trail, reading = marker.forecast(track.trail or Trail(), self.readings, known, self.now)
            track = replace(track, trail=trail)
        return Case(
            marker=marker,
            now=self.now,
            reading=reading,
            value=marker.failed if reading.fault else marker.value(reading.raw, known),
            before=old.markers.get(key),
            known=known,
            since=old.since.get(key),
            was=old.track(key),
            muting=self._muting(marker),
            track=track,
            flap=old.flaps.get(key),
        )

    def _muting(self, marker: Marker) -> Muting:
        if marker.key in self.ignored:
            return "ignored"
        if self.dev and marker.quiet_in_dev:
            return "dev"
        return "silenced" if self.is_silenced(marker.key) else ""
