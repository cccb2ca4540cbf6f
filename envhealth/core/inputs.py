"""All that a decision takes from outside."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.case import Case, Muting
from envhealth.core.marker import Marker
from envhealth.core.reading import Reading
from envhealth.core.silence import Silence
from envhealth.core.state import State, Trail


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
