"""One tick's look at the environment: the readings, and what went wrong in taking them."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from uuid import uuid4

from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.inputs import Present, Silence
from envhealth.core.marker import MAX_CAUSE, Marker, Reading, plain
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, threads
from envhealth.infra.errors import EnvhealthError, InvalidInputError, RefusesWritesError, describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session
from envhealth.markers import system
from envhealth.markers.builtin import HOST, POSTGRES, REDIS
from envhealth.markers.habitat import Habitat, ProbeScope
from envhealth.markers.registry import Registry

_SERVERS = (POSTGRES.key, REDIS.key)


class Survey:
    def __init__(self, session: Session, given: object, *, remember: bool) -> None:
        self.registry = Registry()
        self.problems: dict[str, str] = {}
        self._given = {} if given is None else given
        self._scope = ProbeScope(session, Habitat(remember=remember))

    def collect(self, budget: Budget, *, reset: bool) -> None:
        habitat = self._scope.habitat
        with suppress(EnvhealthError):  # a HOME that hangs is reported by its probes
            if reset:
                budget.call("home", habitat.forget_gone)
            self.registry.add_processes(budget.call("home", habitat.names))
        given = _checked_readings(self._given, self.registry)
        self._readings = _run_probes(self.registry, given, self._scope, budget.step)
        self.now = clock.now()
        settings = [*self.registry.problems, *self.registry.wrongly_ignored()]
        self.problems |= {f"setting {n}": describe(error) for n, error in enumerate(settings)}
        for key, reading in self._readings.items():
            if problem := _problem(self.registry[key], reading):
                self.problems[f"marker {key}"] = problem
        if habitat.problem:
            self.problems["pidfile"] = habitat.problem

    def present(self, silence: Silence | None) -> Present:
        return Present(
            now=self.now,
            identity=uuid4().hex,
            markers=self.registry,
            readings=self._readings,
            host_key=HOST.key,
            silence=silence,
            is_awaited=lambda key: bool(self.registry.problems) or self.registry.knows(key),
            inbox_down=self.inbox_down,
            dev=conf.dev,
            ignored=conf.ignore,
            pushes=bool(conf.notify_urls),
        )

    @property
    def inbox_down(self) -> bool:
        """While PostgreSQL reads `error`, it is not touched."""
        return self.is_down(POSTGRES)

    @property
    def unreachable(self) -> tuple[str, ...]:
        """The servers that cannot even be read from."""
        down = filter(self.is_down, (POSTGRES, REDIS))
        return tuple(m.key for m in down if self._readings[m.key].fault != "refused")

    def is_down(self, server: Marker) -> bool:
        reading = self._readings[server.key]
        return bool(reading.fault) or reading.raw == server.failed


def _problem(marker: Marker, reading: Reading) -> str:
    facts = {"key": marker.key, "cause": reading.cause}
    if reading.fault == "refused":
        return _("%(key)s refuses writes: %(cause)s") % facts
    if reading.fault:
        return _("Cannot read %(key)s: %(cause)s") % facts
    try:
        marker.checked_level(marker.value(reading.raw))
    except Exception as error:
        facts["cause"] = describe(error)
        return _("The level function of %(key)s failed, so the default applies: %(cause)s") % facts
    return ""


def _checked_readings(given: object, markers: Mapping[str, Marker]) -> dict[str, Reading]:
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


def _run_probes(
    markers: Mapping[str, Marker], given: Mapping[str, Reading], scope: ProbeScope, seconds: float
) -> dict[str, Reading]:
    """A reading for each marker, in their order. Those that `given` lacks are probed."""
    futures: dict[str, Future[Reading]] = {}
    # The servers go first, so that the other probes run while those two wait for an answer.
    for key in sorted(markers.keys() - given.keys(), key=lambda key: key not in _SERVERS):
        read = partial(_run_probe, markers[key], scope.run)
        if markers[key].probe in system.INSTANT:
            futures[key] = threads.run(read)
        else:
            futures[key] = threads.start(f"probe {key}", read, seconds)
    found = {key: _fault(error) for key, error in threads.failures(futures, seconds).items()}
    found |= given
    return {key: found[key] if key in found else futures[key].result() for key in markers}


def _run_probe(marker: Marker, run: Callable[[Callable[[], object]], object]) -> Reading:
    result = run(marker.probe)
    reading = result if isinstance(result, Reading) else Reading(result)
    raw = plain(reading.raw)
    marker.value(raw)  # raises for what cannot be stored
    return Reading(raw, shorten(one_line(reading.cause), MAX_CAUSE))


def _fault(error: BaseException) -> Reading:
    cause = shorten(describe(error), MAX_CAUSE)
    return Reading(None, cause, "refused" if isinstance(error, RefusesWritesError) else "failed")
