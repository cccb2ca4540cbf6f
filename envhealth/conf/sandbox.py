"""While a host's tests run, a sandbox takes the place of HOME, Redis and the push targets."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass

# envhealth's own tests turn this off, because they start servers of their own to run against.
is_automatic = True
entered: list["Sandbox"] = []  # by `testing.isolated`, the innermost last
_by_pid: dict[int, "Sandbox"] = {}


@dataclass(frozen=True)
class Push:
    title: str
    body: str
    severity: str


class Sandbox:
    def __init__(self) -> None:
        self.pushes: list[Push] = []
        self._home = tempfile.mkdtemp(prefix="envhealth-")
        # These win over ENVHEALTH, so that `override_settings` cannot bring the live ones back.
        self.settings = {
            "HOME": self._home,
            "CACHE": None,
            "HEARTBEAT_URL": "",
            "NOTIFY_URLS": ["isolated://"],
        }

    def close(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)


def current() -> Sandbox | None:
    """None outside tests. Each of a parallel run's workers has its own, as it has its database."""
    if entered:
        return entered[-1]
    if not (is_automatic and _is_testing()):
        return None
    if (pid := os.getpid()) not in _by_pid:
        from multiprocessing.util import Finalize

        # Unlike `atexit`, this also runs in the workers of `manage.py test --parallel`.
        Finalize(None, (sandbox := Sandbox()).close, exitpriority=0)
        _by_pid.setdefault(pid, sandbox)
    return _by_pid[pid]


def _is_testing() -> bool:
    """Importing a test framework does not count, since a live site may do that."""
    # `setup_test_environment` leaves this behind until the tests have ended.
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    # pytest imports the tests, and so perhaps a `wsgi.py`, before it makes that call.
    is_pytest = "_pytest.config" in sys.modules and "PYTEST_VERSION" in os.environ
    return hasattr(state, "saved_data") or is_pytest
