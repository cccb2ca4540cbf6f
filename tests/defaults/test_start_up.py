"""A habitat that starts along with its servers waits for them, and keeps its identity."""

import sys
import threading
import time

import psutil
import pytest

from envhealth import api
from envhealth.markers.processes import system
from envhealth.tick import startup
from tests.support.readings import tick, tick_probing, titles
from tests.support.servers import wait_until
from tests.support.site import wait_for_output

TICKING = """
import django, time
django.setup()
from envhealth.api import register_habitat
register_habitat(tick=True)
print("Serving", flush=True)
time.sleep(100)
"""


@pytest.mark.long
@pytest.mark.parametrize("habitat", ["tick=True", "serve"])
def test_a_database_that_starts_later_is_nothing(postgres, site, webhook, habitat):
    site.tick()
    command = [sys.executable, "-c", TICKING]
    if habitat == "serve":
        command = [*site.command, "serve", "127.0.0.1:0"]
    postgres.stop()
    with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as process:
        wait_for_output(process, "Serving")
        time.sleep(2)
        postgres.start()
        wait_until(lambda: api.environment_status()["revision"] > 1)
    assert (api.environment_status()["incidents"], webhook.messages) == ([], [])


def test_the_wait_has_an_end_and_an_outage_that_is_known_is_not_waited_for(sqlite, redis):
    tick()
    with redis.stopped():
        assert startup.is_starting()
        almost_over = time.monotonic() - startup.LONGEST_WAIT + 0.1
        waiting = threading.Thread(target=startup.wait_for_servers, kwargs={"since": almost_over})
        waiting.start()
        waiting.join(30)
        assert not waiting.is_alive()
        tick()
        assert not startup.is_starting()


def test_on_macos_a_corrected_clock_stops_no_habitat_and_reboots_no_machine(
    sqlite, start, monkeypatch
):
    monkeypatch.setattr(system, "_boot_id", str)
    monkeypatch.setattr(system, "psutil", mac := _Mac())
    start()
    tick_probing("boot_started_at")
    machine = system.machine()
    mac.step = 1
    tick_probing("boot_started_at")
    assert (titles(), system.machine()) == ([], machine)


class _Mac:
    """psutil on macOS, where a step of the clock moves the boot time and each `create_time`."""

    LINUX, MACOS, step = False, True, 0

    def __getattr__(self, name):
        return getattr(psutil, name)

    def boot_time(self):
        return psutil.boot_time() + self.step

    def Process(self, pid):  # noqa: N802
        process = psutil.Process(pid)
        created = process.create_time()
        process.create_time = lambda: created + self.step
        return process
