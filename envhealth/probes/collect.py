"""Run the probes side by side, under one deadline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from envhealth import deadline
from envhealth.core.marker import Marker
from envhealth.core.state import Value
from envhealth.errors import InvalidInputError, describe
from envhealth.probes.scope import Scope
from envhealth.servers import RefusesWritesError

SERVERS = ("postgres", "redis")
NEVER_BLOCK = ("hostname", "os", "timezone", "hub_version")


@dataclass
class Readings:
    markers: Mapping[str, Marker]
    raw: dict[str, object]
    failures: dict[str, BaseException]

    def values(self, previous: Mapping[str, Value]) -> dict[str, Value]:
        return {
            key: marker.value(self.raw[key], previous.get(key))
            if key in self.raw
            else marker.failed
            for key, marker in self.markers.items()
        }

    @property
    def problems(self) -> dict[str, str]:
        return {key: f"Cannot read {key}: {describe(e)}" for key, e in self.failures.items()}

    def failed(self, server: str) -> bool:
        return self.raw.get(server, "error") == "error"

    @property
    def unreachable(self) -> tuple[str, ...]:
        return tuple(
            server
            for server in SERVERS
            if self.failed(server) and not isinstance(self.failures.get(server), RefusesWritesError)
        )


def validate(given: Mapping[str, object], markers: Mapping[str, Marker]) -> None:
    for key, reading in given.items():
        if key not in markers:
            raise InvalidInputError("readings", f"has {key!r}, which is not a marker's key.")
        try:
            markers[key].value(reading)
        except ValueError as error:
            raise InvalidInputError(f"readings[{key!r}]", f"is refused: {error}.") from None


def collect(
    markers: Mapping[str, Marker], given: Mapping[str, object], scope: Scope, seconds: float
) -> Readings:
    """Probe every marker that `given` has no reading for."""
    # The servers go first: the other probes run while those two wait for an answer.
    keys = sorted((key for key in markers if key not in given), key=lambda key: key not in SERVERS)
    futures = {
        key: deadline.run(partial(scope.run, markers[key].probe))
        if key in NEVER_BLOCK
        else deadline.start(f"probe {key}", partial(scope.run, markers[key].probe), seconds)
        for key in keys
    }
    readings = Readings(markers, dict(given), deadline.failures(futures, seconds))
    for key in futures.keys() - readings.failures.keys():
        try:
            markers[key].value(reading := futures[key].result())
            readings.raw[key] = reading
        except ValueError as error:
            readings.failures[key] = error
    return readings
