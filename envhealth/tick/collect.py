"""One tick's look at the environment: the readings, and what went wrong in taking them."""

from contextlib import suppress
from uuid import uuid4

from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.inputs import Present
from envhealth.core.marker import Marker
from envhealth.core.reading import Reading
from envhealth.core.silence import Silence
from envhealth.infra import clock
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session
from envhealth.markers.builtin import HOST, POSTGRES, REDIS
from envhealth.markers.habitat import Habitat
from envhealth.markers.registry import Registry
from envhealth.probes import collect
from envhealth.probes.scope import Scope


class Survey:
    def __init__(self, session: Session, given: object, *, remember: bool) -> None:
        self.registry = Registry()
        self.problems: dict[str, str] = {}
        self._given = {} if given is None else given
        self._scope = Scope(session, Habitat(remember=remember))

    def collect(self, budget: Budget, *, reset: bool) -> None:
        habitat = self._scope.habitat
        with suppress(EnvhealthError):  # a HOME that hangs is reported by its probes
            if reset:
                budget.call("home", habitat.forget_gone)
            self.registry.add_processes(budget.call("home", habitat.names))
        given = collect.checked(self._given, self.registry)
        self._readings = collect.collect(self.registry, given, self._scope, budget.step)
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
