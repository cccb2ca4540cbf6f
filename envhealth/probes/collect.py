"""Run the probes side by side, under one deadline."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

from envhealth.core.marker import Marker
from envhealth.core.reading import MAX_CAUSE, Reading, plain
from envhealth.core.text import one_line, shorten
from envhealth.infra import threads
from envhealth.infra.errors import InvalidInputError, describe
from envhealth.markers import system
from envhealth.markers.builtin import POSTGRES, REDIS
from envhealth.probes.scope import Scope
from envhealth.servers import RefusesWritesError

_SERVERS = (POSTGRES.key, REDIS.key)


def checked(given: object, markers: Mapping[str, Marker]) -> dict[str, Reading]:
    """The readings that a caller gives in place of probes."""
    if not isinstance(given, Mapping):
        raise InvalidInputError("readings", f"must be a dict, not {type(given).__name__}.")
    for key, reading in given.items():
        if key not in markers:
            raise InvalidInputError("readings", f"has {key!r}, which is not a marker's key.")
        try:
            markers[key].value(plain(reading))
        except ValueError as error:
            raise InvalidInputError(f"readings[{key!r}]", f"is refused: {error}.") from None
    return {key: Reading(plain(raw)) for key, raw in given.items()}


def collect(
    markers: Mapping[str, Marker], given: Mapping[str, Reading], scope: Scope, seconds: float
) -> dict[str, Reading]:
    """A reading for each marker, in their order. Those that `given` lacks are probed."""
    futures: dict[str, Future[Reading]] = {}
    # The servers go first, so that the other probes run while those two wait for an answer.
    for key in sorted(markers.keys() - given.keys(), key=lambda key: key not in _SERVERS):
        read = partial(_read, markers[key], scope.run)
        if markers[key].probe in system.INSTANT:
            futures[key] = threads.run(read)
        else:
            futures[key] = threads.start(f"probe {key}", read, seconds)
    found = {key: _fault(error) for key, error in threads.failures(futures, seconds).items()}
    found |= given
    return {key: found[key] if key in found else futures[key].result() for key in markers}


def _read(marker: Marker, run: Callable[[Callable[[], object]], object]) -> Reading:
    result = run(marker.probe)
    reading = result if isinstance(result, Reading) else Reading(result)
    raw = plain(reading.raw)
    marker.value(raw)  # raises for what cannot be stored
    return Reading(raw, shorten(one_line(reading.cause), MAX_CAUSE))


def _fault(error: BaseException) -> Reading:
    cause = shorten(describe(error), MAX_CAUSE)
    return Reading(None, cause, "refused" if isinstance(error, RefusesWritesError) else "failed")
