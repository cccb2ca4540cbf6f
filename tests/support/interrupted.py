"""Runs envhealth_tick, and strikes just before its Nth step of input or output.

python -m tests.support.interrupted N          kills the tick
python -m tests.support.interrupted NAME PID   freezes that server before NAME is first used
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import django
import psutil
from django.core.management import execute_from_command_line


def before(owner, name, strike):
    original = getattr(owner, name)

    def wrapper(*args, **kwargs):
        strike(*args)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "habitat_site.settings"
    django.setup()

    from envhealth.infra.threads import Budget
    from envhealth.models import Notification

    steps = itertools.count()

    def kill(*args):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

    def freeze(budget, resource, work):
        if resource == sys.argv[1] and next(steps) == 0:
            server = psutil.Process(int(sys.argv[2]))
            for process in (server, *server.children()):
                process.suspend()

    if sys.argv[1].isdecimal():
        before(Budget, "call", kill)
        before(Notification, "save", kill)  # within the transaction, between its two rows
        before(Path, "replace", kill)  # with the temporary file written
    else:
        before(Budget, "call", freeze)
    execute_from_command_line(["habitat", "envhealth_tick", "--json"])


if __name__ == "__main__":
    main()
