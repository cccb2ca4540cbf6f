"""Step 1 of a tick: run the probes side by side, under one deadline."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from django.db import Error
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.incidents import find_pause
from envhealth.core.inputs import TickInput
from envhealth.core.marker import BuiltinProbe, Marker, plain
from envhealth.core.observation import Observation, Reading, as_cause
from envhealth.core.state import Problems, State, Uptime
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, push_targets, threads
from envhealth.infra.errors import (
    EnvhealthError,
    InvalidInputError,
    RefusesWritesError,
    describe,
    mask,
    mask_first_line,
)
from envhealth.infra.threads import Budget
from envhealth.markers.monitoring import SETTINGS
from envhealth.markers.processes import system
from envhealth.markers.registry import Registry
from envhealth.markers.scope import ProbeScope
from envhealth.markers.servers import POSTGRES, REDIS

SERVERS = (POSTGRES, REDIS)

ProbeResult = Observation | BaseException


@dataclass(frozen=True)
class Readings:
    """What the probes of one tick found, and when."""

    registry: Registry
    by_key: dict[str, Observation]
    now: int
    uptime: Uptime
    postponed: set[str]  # see `_failed_with_postgres`
    is_dev: bool
    results: dict[str, ProbeResult]

    def is_down(self, server: Marker) -> bool:
        """Whether PostgreSQL or Redis reads `error`. The tick then does not write to it."""
        return _is_down(server, self.by_key[server.key])

    @property
    def unreachable(self) -> tuple[str, ...]:
        """The keys of the servers that cannot even be read from."""
        down = filter(self.is_down, SERVERS)
        return tuple(server.key for server in down if self.by_key[server.key].fault != "refused")

    def tick_input(self, state: State) -> TickInput:
        of_processes = [key for key, marker in self.registry.items() if marker.is_process]
        return TickInput(
            now=self.now,
            identity=uuid4().hex,
            markers=self.registry,
            observations=self.by_key,
            silences=state.silences.active(self.now),
            pause=find_pause(state.last_tick, self.now, self.uptime),
            may_return=self.registry.may_return,
            inbox_down=self.is_down(POSTGRES),
            ignored=[*conf.ignore, *(of_processes if self.is_dev else ())],
            targets=[target.digest for target in push_targets.targets()],
            remind_after=conf.remind_after * 3600,
            uptime=self.uptime,
            postponed=self.postponed,
        )


def collect(
    registry: Registry,
    given: object,
    scope: ProbeScope,
    budget: Budget,
    problems: Problems,
    *,
    reset: bool = False,
    earlier: Readings | None = None,
) -> Readings:
    """Take a reading of every marker. Those in `given` are not probed.

    With `earlier`, the servers and the host's markers keep their results, as they may be slow.
    """
    is_dev = conf.dev
    with suppress(EnvhealthError):  # if HOME hangs, its probes report that
        if reset:
            budget.call("home", scope.habitat.forget_gone)
        registry.add_processes(budget.call("home", scope.habitat.names))
        is_dev = is_dev or scope.habitat.is_dev()
    checked: dict[str, ProbeResult] = _checked_readings({} if given is None else given, registry)
    if earlier:
        slow = [key for key in earlier.results if not registry[key].has_builtin_probe]
        slow += [server.key for server in SERVERS]
        checked |= {key: earlier.results[key] for key in slow}
    outcomes = _run_probes(registry, checked, scope, budget.step)
    readings = {key: _as_reading(registry[key], outcome) for key, outcome in outcomes.items()}
    postponed = set()
    if _is_down(POSTGRES, readings[POSTGRES.key]):
        postponed = {k for k, o in outcomes.items() if _failed_with_postgres(registry[k], o)}
        readings = {key: reading for key, reading in readings.items() if key not in postponed}

    wrong = [*conf.errors(), *registry.problems, *registry.wrongly_ignored()]
    wrong += registry.jobs().problems
    problems |= {f"setting {number}": describe(error) for number, error in enumerate(wrong)}
    if wrong:
        names = _(", ").join(dict.fromkeys(shorten(one_line(error.key), 40) for error in wrong))
        readings[SETTINGS.key] = Observation("wrong", as_cause(mask(names)))
    for key, reading in readings.items():
        if problem := _problem(registry[key], reading):
            problems[f"marker {key}"] = problem
    if scope.habitat.problem:
        problems["pidfile"] = scope.habitat.problem
    uptime = system.uptime()
    return Readings(registry, readings, clock.now(), uptime, postponed, is_dev, outcomes)


def _is_down(server: Marker, reading: Observation) -> bool:
    return bool(reading.fault) or reading.value == server.failed


def _failed_with_postgres(marker: Marker, outcome: ProbeResult) -> bool:
    """Whether a host's probe met a database error or hung, which PostgreSQL's outage explains."""
    return isinstance(outcome, Error | threads.OverrunError) and not marker.has_builtin_probe


def _run_probes(
    markers: Mapping[str, Marker], given: dict[str, ProbeResult], scope: ProbeScope, seconds: float
) -> dict[str, ProbeResult]:
    found: dict[str, ProbeResult] = dict(given)
    futures = {}
    # Start the servers' probes first, so that the others run while those wait for an answer.
    server_keys = [server.key for server in SERVERS]
    for key in sorted(markers.keys() - given.keys(), key=lambda key: key not in server_keys):
        probe = partial(_run_probe, markers[key], scope)
        if _is_instant(markers[key]):
            found[key] = probe()
        else:
            futures[key] = threads.spawn_exclusive(f"probe {key}", probe, seconds)
    overruns = threads.failures(futures, seconds)
    for key, future in futures.items():
        found[key] = overruns[key] if key in overruns else future.result()
    return {key: found[key] for key in markers}


def _is_instant(marker: Marker) -> bool:
    return isinstance(marker.probe, BuiltinProbe) and marker.probe.is_instant


def _run_probe(marker: Marker, scope: ProbeScope) -> ProbeResult:
    try:
        result = scope.run(marker.probe)
        if isinstance(result, Observation) and marker.has_builtin_probe:
            observed = result
        elif isinstance(result, Observation):  # a host's probe has passed on that of a built-in one
            observed = Observation(result.value, result.cause)
        elif isinstance(result, Reading):
            observed = Observation(result.value, str(result.detail or ""))
        else:
            observed = Observation(result)
        raw = plain(observed.value)
        marker.value(raw)  # raises if the reading cannot be stored
        return replace(observed, value=raw, cause=_masked(marker, one_line(observed.cause)))
    except Exception as error:
        return error


def _as_reading(marker: Marker, outcome: ProbeResult) -> Observation:
    if isinstance(outcome, Observation):
        return outcome
    is_refused = isinstance(outcome, RefusesWritesError)
    cause = _masked(marker, describe(outcome))
    return Observation(None, cause, fault="refused" if is_refused else "failed")


def _masked(marker: Marker, text: str) -> str:
    """A host's code may quote an API key that is not in our settings."""
    return text and as_cause(mask(text) if marker.has_builtin_probe else mask_first_line(text))


def _checked_readings(given: object, markers: Mapping[str, Marker]) -> dict[str, ProbeResult]:
    """Validate the readings that a caller passed to `run_tick`."""
    if not isinstance(given, Mapping):
        raise InvalidInputError("readings", f"must be a dict, not {type(given).__name__}.")
    for key, reading in given.items():
        if key not in markers:
            raise InvalidInputError("readings", f"has {key!r}, which is not a marker's key.")
        try:
            markers[key].value(plain(reading))
        except ValueError as error:
            raise InvalidInputError(f"readings[{key!r}]", f"is refused: {error}.") from None
    return {key: Observation(plain(raw)) for key, raw in given.items()}


def _problem(marker: Marker, reading: Observation) -> str:
    facts = {"key": marker.key, "cause": reading.cause}
    if reading.fault == "refused":
        return _("%(key)s refuses writes: %(cause)s") % facts
    if reading.fault:
        return _("Cannot read %(key)s: %(cause)s") % facts
    try:
        marker.checked_level(marker.value(reading.value))
    except Exception as error:
        facts["cause"] = as_cause(mask_first_line(describe(error)))
        return _("The level function of %(key)s failed, so the default applies: %(cause)s") % facts
    try:
        if marker.format and isinstance(reading.value, int | float):
            marker.format(reading.value)
    except Exception as error:
        facts["cause"] = as_cause(mask_first_line(describe(error)))
        return _("The format function of %(key)s failed: %(cause)s") % facts
    return ""
