"""What the probes of one tick share. A probe that is called outside a tick gets its own."""

from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass

from envhealth.infra.tick_db import Session
from envhealth.markers.habitat import Habitat

_current: ContextVar["Scope | None"] = ContextVar("envhealth scope", default=None)


@dataclass(frozen=True)
class Scope:
    session: Session
    habitat: Habitat

    def run(self, probe: Callable[[], object]) -> object:
        token = _current.set(self)
        try:
            return probe()
        finally:
            _current.reset(token)


def habitat() -> Habitat:
    scope = _current.get()
    return scope.habitat if scope else Habitat()


def probe_database() -> str:
    if scope := _current.get():
        return scope.session.probe()
    with closing(Session()) as session:
        return session.probe()
