"""A real process that runs out of file descriptors."""

import sys

import psutil
import pytest

from envhealth import api
from tests.support.readings import tick, titles
from tests.support.servers import end, wait_until
from tests.support.site import wait_for_output

LEAKS = """
import django, os, resource, time
django.setup()
from envhealth import api
api.register_habitat()
if os.fork() == 0:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    try:
        while True:
            os.open(os.devnull, os.O_RDONLY)
    except OSError:
        print("full in", os.getpid(), flush=True)
time.sleep(120)
"""


@pytest.fixture
def leaking(sqlite, site):
    """The pid of the habitat's child, which has filled its limit."""
    tick()
    command = [sys.executable, "-c", LEAKS]
    with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as habitat:
        yield int(wait_for_output(habitat, r"full in (\d+)\n")[1])


def test_a_full_process_is_a_critical_push_that_names_it(webhook, leaking):
    tick()
    assert webhook.types == ["failure"]
    assert webhook.titles == ["[habitat-1] A process is running out of file descriptors"]
    assert f"256 of the 256 allowed to python, pid {leaking}" in webhook.lines[0]


def test_the_incident_names_the_process_after_it_has_gone(leaking):
    tick()
    psutil.Process(leaking).kill()
    wait_until(lambda: psutil.Process(leaking).status() == "zombie")
    tick()
    (incident,) = api.list_incidents()
    assert incident.ended_at is not None
    assert incident.cause == f"python, pid {leaking}, whose limit was 256"


def test_a_system_that_gives_no_limit_makes_no_notice(sqlite, start, monkeypatch):
    habitat = start()
    assert tick().markers["open_files_band"] == "<90%"
    monkeypatch.delattr(psutil.Process, "rlimit")
    assert tick().markers["open_files_band"] == "unknown"
    end(habitat)
    tick()
    assert titles() == []
