"""SIGKILL before each step of a tick, with the markers moving on before the next."""

import itertools
import signal
import subprocess
import sys

import pytest

from envhealth.api import run_tick
from envhealth.models import Notification
from envhealth.store import baseline
from tests.support.readings import steps_of, titles


@pytest.mark.long
@pytest.mark.parametrize("with_redis", [True, False])
def test_nothing_stored_is_lost_and_nothing_is_repeated(
    postgres, site, configure, request, with_redis
):
    if with_redis:
        request.getfixturevalue("redis")
    outcomes = []
    for step in itertools.count():
        Notification.objects.all().delete()
        configure(VERSION="1", INSTANCE=f"step{step}")
        run_tick()
        killed = subprocess.run(
            [sys.executable, "-m", "tests.support.interrupted", str(step)],
            cwd=site.cwd,
            env=site.env | {"ENVHEALTH_VERSION": "2", "ENVHEALTH_INSTANCE": f"step{step}"},
            capture_output=True,
        )
        if killed.returncode == 0:
            break
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        stored = baseline.decode(baseline.read_row()).markers["hub_version"] == "2"  # saved first
        outcomes.append((stored, len(titles())))

        # Moving back is the hard case: a tick that had forgotten its notice would stay quiet.
        run_tick()
        assert run_tick().action == "quiet"
        assert steps_of("hub_version") == ([("1", "2"), ("2", "1")] if stored else [])
        assert titles("user") == titles("agent")
    assert set(outcomes) == {(False, 0), (True, 0), (True, 1)}
