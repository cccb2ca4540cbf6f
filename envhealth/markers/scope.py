"""What the probes of one tick share."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from envhealth.infra.tick_db import TickConnection
from envhealth.markers.processes.habitat import Habitat

_scope: ContextVar["ProbeScope | None"] = ContextVar("envhealth scope", default=None)


@dataclass(frozen=True)
class ProbeScope:
    """It is in a context variable, as probes take no arguments."""

    connection: TickConnection
    habitat: Habitat

    def run(self, probe: Callable[[], object]) -> object:
        token = _scope.set(self)
        try:
            return probe()
        finally:
            _scope.reset(token)


def current_habitat() -> Habitat:
    """The running tick's view of the habitat, or a new one outside a tick."""
    scope = _scope.get()
    return scope.habitat if scope else Habitat()


@contextmanager
def current_connection() -> Iterator[TickConnection]:
    """The running tick's connection, or a new one outside a tick."""
    if scope := _scope.get():
        yield scope.connection
    else:
        with closing(TickConnection()) as connection:
            yield connection
