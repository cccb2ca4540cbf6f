"""While a host's tests run, a sandbox takes the place of HOME, Redis and the push targets."""

import os
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

# It gives the sandbox's HOME to the processes that a test starts.
VARIABLE = "ENVHEALTH_SANDBOX"
COMMANDS = ("test", "testserver")
SCRIPTS = ("manage.py", "django-admin", "habitat")

# envhealth's own tests turn this off, because they start servers of their own to run against.
is_automatic = True
_entered: list["Sandbox"] = []  # by `testing.isolated`, the innermost last
_by_pid: dict[int, "Sandbox"] = {}


@dataclass(frozen=True)
class Push:
    title: str
    body: str
    severity: str


class Sandbox:
    def __init__(self, home: str = "") -> None:
        self.pushes: list[Push] = []
        self.home = home or tempfile.mkdtemp(prefix="envhealth-")
        # These win over ENVHEALTH, so that `override_settings` cannot bring the live ones back.
        self.settings = {
            "HOME": self.home,
            "CACHE": None,
            "HEARTBEAT_URL": "",
            "NOTIFY_URLS": ["isolated://"],
        }

    def close(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)


_inherited = Sandbox(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


def current() -> Sandbox | None:
    """None outside tests. Each of a parallel run's workers has its own, as it has its database."""
    if _entered:
        return _entered[-1]
    if not is_automatic:
        return None
    if not (_is_testing() or _is_test_command()):
        return _inherited
    if (pid := os.getpid()) not in _by_pid:
        from multiprocessing.util import Finalize

        # Unlike `atexit`, this also runs in the workers of `manage.py test --parallel`.
        Finalize(None, (sandbox := Sandbox()).close, exitpriority=0)
        _by_pid.setdefault(pid, sandbox)
        pass_on()
    return _by_pid[pid]


def enter() -> Sandbox:
    _entered.append(sandbox := Sandbox())
    pass_on()
    return sandbox


def leave(sandbox: Sandbox) -> None:
    _entered.remove(sandbox)
    sandbox.close()
    pass_on()


def pass_on() -> None:
    """Make the current sandbox that of the processes that are started from now on."""
    if sandbox := current():
        os.environ[VARIABLE] = sandbox.home
    else:
        os.environ.pop(VARIABLE, None)


def keeps_from(database: Mapping[str, Any]) -> bool:
    """Whether this entry of DATABASES is the live one, in a process that belongs to a test run.

    That is so until the runner has set the tests up, and in a process that a test has started.
    """
    if _entered or current() is None or _is_testing():
        return False
    name, test_name = str(database["NAME"]), database.get("TEST", {}).get("NAME")
    if test_name:
        return not name.startswith(str(test_name))  # a parallel worker's has a number after it
    return not (Path(name).name.startswith("test_") or "mode=memory" in name or name == ":memory:")


def _is_testing() -> bool:
    """Importing a test framework does not count, since a live site may do that."""
    # `setup_test_environment` leaves this behind until the tests have ended.
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    # pytest imports the tests, and so perhaps a `wsgi.py`, before it makes that call.
    is_pytest = "_pytest.config" in sys.modules and "PYTEST_VERSION" in os.environ
    return hasattr(state, "saved_data") or is_pytest


@cache
def _is_test_command() -> bool:
    """True from before the apps are loaded. Another program's argument `test` does not count."""
    if len(sys.argv) > 1 and Path(sys.argv[0]).name in SCRIPTS:
        return sys.argv[1] in COMMANDS
    # Any other script that runs one of Django's commands has this on its stack.
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    for frame, _line in traceback.walk_stack(main):
        if frame.f_code.co_qualname == "ManagementUtility.execute":
            return any(word in COMMANDS for word in frame.f_locals["self"].argv[1:2])
    return False
