"""Why the habitat was away, from real processes."""

import re
import shutil
import signal
import sys
import time
from datetime import timedelta

import pytest
from django.utils import timezone
from freezegun import freeze_time

from envhealth import api
from envhealth.markers.processes.habitat import Habitat
from tests.support.readings import inbox, tick, tick_probing, titles
from tests.support.servers import wait_until
from tests.support.site import wait_for_output

WORKER = """
import django, sys, time
django.setup()
from envhealth import api
sys.excepthook = lambda kind, error, trace: print("the host's hook saw", kind.__name__)
api.register_habitat()
print("ready", flush=True)
while not __import__("os").path.exists(sys.argv[1]):
    time.sleep(0.02)
{}["plan password=hunter22"]
"""


def look():
    return tick_probing("boot_started_at")


def cause():
    (incident,) = api.list_incidents("boot_started_at")
    return incident.cause


@pytest.mark.long
@pytest.mark.parametrize("is_killed", [True, False], ids=["kill -9", "Ctrl-C"])
def test_serve_starts_again_after_three_hours(sqlite, site, webhook, admin_client, is_killed):
    """The last tick of the first server is run here, on a clock that is three hours behind."""
    with site.serving() as server:
        with freeze_time(last_seen := timezone.now() - timedelta(hours=3)):
            api.run_tick({"memory_limit_band": 0.98})
        webhook.messages.clear()
        if not is_killed:
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
    time.sleep(1)  # start times are whole seconds
    with site.serving():
        wait_until(lambda: re.search("habitat", titles()[-1]))
        prompt = api.system_prompt("next")

    if not is_killed:
        assert (set(webhook.types) <= {"success"}, "habitat was down" in prompt) == (True, False)
        assert inbox()[-1].severity == "info"
        return
    (down,) = api.list_incidents("boot_started_at")
    assert abs(down.started_at - last_seen) < timedelta(minutes=1)
    assert abs(down.ended_at - timezone.now()) < timedelta(minutes=1)
    (push,) = webhook.messages
    page = admin_client.get(f"/admin/envhealth/incident/{down.pk}/change/").text
    for text in (prompt, page, f"{push['title']} {push['message']}"):
        assert re.search(r"about [\d: -]+ (to|→ started at) [\d: -]+", text), text
        assert ("3 h" in text, "probably out of memory" in text) == (True, True), text
    (memory,) = api.list_incidents("memory_limit_band")
    assert memory.ended_at - memory.started_at < timedelta(minutes=10)


def test_an_uncaught_exception_is_the_cause_and_reaches_the_hosts_hook(sqlite, site, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    command = [sys.executable, tmp_path / "worker.py", tmp_path / "crash"]
    with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as worker:
        wait_for_output(worker, "ready")
        look()
        (tmp_path / "crash").touch()
        assert worker.wait(30) == 1
    look()
    assert "the host's hook saw KeyError" in worker.log.read_text()
    assert re.fullmatch(r"crashed with KeyError: 'plan password=\*+'? \(worker.py:10\)", cause())


@pytest.mark.parametrize(
    ("last_step", "status", "expected"),
    [
        ("echo 'Error: no plan' >&2; exit 3", 3, "exit status 3 (Error: no plan)"),
        ("kill -SEGV $$", -signal.SIGSEGV, "killed by SIGSEGV"),
    ],
)
def test_a_wrapped_programs_end_is_the_cause(sqlite, site, tmp_path, last_step, status, expected):
    script = f'ulimit -c 0; while [ ! -e "$0" ]; do sleep 0.05; done; {last_step}'
    command = ["envhealth_run", "--habitat", "--", "sh", "-c", script, tmp_path / "end"]
    with site.started([*site.command, *command]) as wrapper:
        wait_until(lambda: api.environment_status()["markers"])  # it ticks by itself
        assert Habitat().pid() not in (None, wrapper.pid)
        (tmp_path / "end").touch()
        assert wrapper.wait(30) == status
    look()
    assert cause() == expected


@pytest.mark.parametrize(
    ("number", "title"),
    [
        (signal.SIGKILL, "The habitat has restarted: no sign of a clean stop"),
        (signal.SIGINT, "The habitat has restarted"),
    ],
)
def test_a_plain_script_records_ctrl_c_and_not_a_kill(sqlite, site, tmp_path, number, title):
    command = [sys.executable, "-c", WORKER, tmp_path / "never"]
    for _ in range(2):
        with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as worker:
            wait_for_output(worker, "ready")
            look()
            worker.send_signal(number)
            worker.wait(30)
    assert titles() == [title]


@pytest.mark.parametrize("is_wiped", [False, True])
def test_a_first_start_is_not_a_restart(machine, clock, home, is_wiped):
    look()
    assert "- Machine: running since" in api.system_prompt()
    if is_wiped:
        shutil.rmtree(home)
    clock.tick(300)
    machine.start()
    look()
    assert titles() == ["The habitat has started"]


def test_a_restarted_habitat_knows_before_the_next_tick(machine, clock):
    machine.start()
    look()
    clock.tick(120)
    machine.start()
    assert "The habitat started at 12:02." in api.notification_context().text


def test_a_restart_does_not_make_a_later_outage_the_second(machine, clock):
    for step in (machine.start, machine.start, machine.stop, machine.start):
        step()
        look()
        clock.tick(300)
    prompt = api.system_prompt()
    assert ("The habitat was down" in prompt, "second time" in prompt) == (True, False)


def test_a_crash_loop_ends_with_its_final_count(machine, clock):
    for minute in range(0, 180, 5):
        if minute <= 40:
            machine.start()
        look()
        clock.tick(300)
    (loop,) = api.list_incidents("restarts")
    assert (loop.cause[:10], loop.ended_at is not None) == ("8 restarts", True)


def test_a_count_of_restarts_that_misses_a_crash_loops_says_at_least(machine, clock):
    for minute in range(0, 300, 5):
        if minute <= 40 or minute == 280:
            machine.start()
        look()
        clock.tick(300)
    assert "(at least 4 times in 30 days)" in api.system_prompt()


def test_more_missing_servers_date_from_when_they_went(machine, clock):
    machine.start()
    for connected in (3, 2, 2, 1):
        api.report_mcp(connected, 3)
        tick_probing("mcp_connected", "mcp_servers")
        clock.tick(600)
    assert "2 of 3 MCP servers are not connected (since 12:30)" in api.notification_context().text


def test_four_deploys_in_an_hour_are_four_plain_notices(sqlite, clock, webhook):
    for version in "12345":
        clock.tick(600)
        tick(hub_version=version, boot_started_at=timezone.now().isoformat())
    assert ([row.severity for row in inbox()], webhook.messages) == (["info"] * 4, [])


def test_deploys_that_a_tick_sees_stopped_are_not_flapping(machine, clock, configure):
    for version in "1234":
        configure(VERSION=version)
        for step in (lambda: (machine.start(), api.report_mcp(3, 3)), machine.stop):
            step()
            assert not tick_probing("boot_started_at", "hub_version", "mcp_connected").unsaved
            assert api.environment_status()["unstable"] == []
            clock.tick(300)


def test_a_crash_after_a_reload_is_no_stop_on_purpose(sqlite, site):
    script = "trap 'echo Error: bad config >&2; exit 3' HUP; while :; do sleep 0.05; done"
    with site.started(
        [*site.command, "envhealth_run", "--habitat", "--", "sh", "-c", script]
    ) as run:
        wait_until(lambda: api.environment_status()["markers"])
        run.send_signal(signal.SIGHUP)
        assert run.wait(30) == 3
    look()
    assert cause() == "exit status 3 (Error: bad config)"
