"""Help for a host's own tests."""

import logging
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self
from unittest import mock

from django.test.utils import TestContextDecorator

from envhealth import conf
from envhealth.infra.push_targets import Target
from envhealth.infra.tick_db import TickConnection

__all__ = ["isolated"]


@dataclass(frozen=True)
class Push:
    title: str
    body: str
    severity: str


class Isolation(TestContextDecorator):
    def __init__(self) -> None:
        super().__init__()
        self.pushes: list[Push] = []
        self._entered: list[ExitStack] = []

    def enable(self) -> Self:
        self.pushes = []
        self._entered.append(stack := ExitStack())
        forced = {
            "HOME": stack.enter_context(tempfile.TemporaryDirectory(prefix="envhealth-")),
            "CACHE": None,
            "HEARTBEAT_URL": "",
            "NOTIFY_URLS": ["isolated://"],
        }
        stack.enter_context(mock.patch.dict(conf.forced, forced))
        stack.enter_context(mock.patch.multiple(Target, client=mock.DEFAULT, send=self._collect))
        stack.enter_context(mock.patch.object(TickConnection, "joins_transactions", True))
        changes = logging.getLogger("envhealth.changes")
        stack.enter_context(mock.patch.object(changes, "handlers", [logging.NullHandler()]))
        return self

    def disable(self) -> None:
        self._entered.pop().close()

    def decorate_class(self, cls: Any) -> Any:
        """Django isolates each test. This also isolates `setUpClass` and `setUpTestData`."""
        set_up_class = super().decorate_class(cls).setUpClass.__func__

        def isolated_set_up(case: Any) -> None:
            case.enterClassContext(Isolation())
            set_up_class(case)

        cls.setUpClass = classmethod(isolated_set_up)
        return cls

    def _collect(self, title: str, body: str, kind: str) -> None:
        self.pushes.append(Push(title, body, "info" if kind == "notice" else kind))


def isolated() -> Isolation:
    """Use a temporary HOME, no Redis and no heartbeat, and collect the pushes in `.pushes`.

    It is a context manager, and a decorator of a function or a TestCase.
    """
    return Isolation()
