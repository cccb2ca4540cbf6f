"""Help for a host's own tests."""

from typing import Any, Self

from django.test.utils import TestContextDecorator

from envhealth.conf import sandbox

__all__ = ["isolated"]


class Isolation(TestContextDecorator):
    def __init__(self) -> None:
        super().__init__()
        self.pushes: list[sandbox.Push] = []
        self._sandboxes: list[sandbox.Sandbox] = []

    def enable(self) -> Self:
        self._sandboxes.append(box := sandbox.enter())
        self.pushes = box.pushes
        return self

    def disable(self) -> None:
        sandbox.leave(self._sandboxes.pop())

    def decorate_class(self, cls: Any) -> Any:
        """Django isolates each test. This also isolates `setUpClass` and `setUpTestData`."""
        set_up_class = super().decorate_class(cls).setUpClass.__func__

        def isolated_set_up(case: Any) -> None:
            case.enterClassContext(Isolation())
            set_up_class(case)

        cls.setUpClass = classmethod(isolated_set_up)
        return cls


def isolated() -> Isolation:
    """Give a test a fresh state of its own, and collect its pushes in `.pushes`.

    It is a context manager, and a decorator of a function or a TestCase.
    """
    return Isolation()
