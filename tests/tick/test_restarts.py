"""Restarts of real processes: their count, their cause, and when they are a crash loop."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from unittest import mock

import psutil
import pytest
from django.utils import timezone

from envhealth import api
from envhealth.core.state import Uptime
from envhealth.markers.processes import system
from envhealth.store.status import read_status
from tests.support import backups
from tests.support.cgroups import V1, V2
from tests.support.readings import inbox, tick, tick_probing, titles
from tests.support.servers import end, wait_until
from tests.support.site import wait_for_output

REGISTERS = """
import django, os, sys, time
django.setup()
from envhealth import api
if not os.environ.get("AGAIN"):
    api.report_mcp(2, 2)
api.register_habitat()
print("ready", os.environ.get("AGAIN", ""), flush=True)
while not os.path.exists(sys.argv[1]) or os.environ.get("AGAIN"):
    time.sleep(0.02)
os.execve(sys.executable, sys.orig_argv, os.environ | {"AGAIN": "again"})
"""


def look(**readings):
    return tick_probing("boot_started_at", **readings)


@pytest.fixture
def program(site, tmp_path):
    """A real habitat, which replaces itself with `os.execv` once the file `again` exists."""
    command = [sys.executable, "-c", REGISTERS, tmp_path / "again"]
    return lambda: site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings")


@pytest.fixture
def crash(start):
    """Kills the habitat, and starts another. `.process` is the one that runs."""

    def crash():
        end(crash.process)
        crash.process = start()

    crash.process = start()
    return crash


@pytest.mark.long
def test_three_kills_between_two_ticks_are_one_push_with_the_count(sqlite, program, webhook):
    for number in range(4):
        with program() as habitat:  # which ends with kill -9
            wait_for_output(habitat, "ready")
            if number in (0, 3):
                markers = look().markers
    assert (markers["restarts"], webhook.types) == ("frequent", ["warning"])
    assert webhook.lines[0].startswith(
        "Restarts: normal → frequent (3 restarts of the habitat since"
    )
    assert titles()[0].endswith("The habitat has restarted 3 times")
    assert [(row.key, row.cause) for row in api.list_incidents("boot_started_at")] == [
        ("boot_started_at", "no sign of a clean stop")
    ] * 3


def test_an_exec_is_a_restart_and_loses_the_connections(sqlite, program, tmp_path):
    with program() as habitat:
        wait_for_output(habitat, "ready")
        tick_probing("boot_started_at", "mcp_connected")
        (tmp_path / "again").touch()
        wait_for_output(habitat, "ready again")
        result = tick_probing("boot_started_at", "mcp_connected")
    assert "The habitat has restarted: no sign of a clean stop" in titles()[0]
    assert result.markers["mcp_connected"] == 0


@pytest.mark.parametrize("ticks_between", [True, False])
@pytest.mark.parametrize("plan", ["version", "silence", "dev"])
def test_planned_restarts_make_no_incident_and_no_push(
    sqlite, crash, webhook, configure, clock, plan, ticks_between
):
    configure(DEV=plan == "dev")
    look()
    for number in range(3):
        clock.tick(300)
        if plan == "version":
            configure(VERSION=f"2.{number}")
        with api.silence(1, ["boot_started_at" if plan == "silence" else "os"]):
            crash()
        if ticks_between:
            look()
    assert look().markers["restarts"] == "normal"
    assert (api.list_incidents(), webhook.messages) == ([], [])


def test_with_a_pid_file_a_new_version_is_planned_and_other_restarts_count(sqlite, webhook, clock):
    for version in "1234":
        clock.tick(900)
        tick(boot_started_at=f"start {version}", hub_version=version)
    assert api.list_incidents() == []
    for start in "abc":
        clock.tick(900)
        result = tick(boot_started_at=start, hub_version="4")
    assert result.markers["restarts"] == "frequent"


@pytest.mark.long
@pytest.mark.parametrize("keeps_home", [True, False])
def test_a_restart_every_25_minutes_is_one_alarm_until_it_stays_up(
    sqlite, webhook, clock, home, keeps_home
):
    alarms = []
    for minute in range(0, 360, 5):
        if minute % 25 == 0 and minute <= 300:
            started = timezone.now().isoformat()
        tick(boot_started_at=started)
        alarms += [minute] * (len(webhook.messages) - len(alarms))
        clock.tick(300)
        if not keeps_home:
            backups.wipe(home)
    assert (alarms, webhook.types, len(inbox())) == ([75, 350], ["warning", "success"], 4)
    assert [row.key for row in api.list_incidents()].count("boot_started_at") == 3


def test_a_stop_within_a_crash_loop_is_still_critical(sqlite, webhook, clock):
    for start in ["a", "b", "c", "d", *["stopped"] * 9]:
        clock.tick(600)
        markers = tick(boot_started_at=start).markers
    assert (markers["restarts"], webhook.types) == ("frequent", ["warning", "failure"])


def test_a_habitats_first_start_is_no_incident(sqlite, start):
    look()
    start()
    look()
    assert api.list_incidents() == []


def test_a_suspended_habitat_is_critical_and_then_resumes(sqlite, start):
    habitat = psutil.Process(start().pid)
    look()
    habitat.send_signal(signal.SIGSTOP)
    wait_until(lambda: habitat.status() == "stopped")
    assert look().critical == {"boot_started_at": "The habitat is suspended"}
    habitat.resume()
    wait_until(lambda: habitat.status() != "stopped")
    assert not re.search("is suspended|restarted", api.notification_context().text)
    look()
    assert titles() == ["The habitat is suspended", "The habitat has resumed"]
    assert [row.value for row in api.list_incidents()] == ["suspended"]


@pytest.fixture(params=["v2", "v1"])
def kills(request, tree):
    """Sets the kernel's counts, and puts a process in the cgroup that has the first."""
    mount, membership, file = {
        "v2": (V2, "0::/web", "web/memory.events"),
        "v1": (V1, "3:cpu,memory:/web", "mem ory/web/memory.oom_control"),
    }[request.param]

    def kills(pid, in_cgroup, on_machine):
        tree({"proc/self/mountinfo": mount.format(top="/"), f"proc/{pid}/cgroup": membership})
        tree({f"sys/fs/cgroup/{file}": f"oom_kill_disable 0\noom_kill {in_cgroup}"})
        tree({"proc/vmstat": f"oom_kill {on_machine}"})

    return kills


@pytest.mark.parametrize(
    ("counts", "memory", "cause"),
    [
        ((3, 8), 0.5, "killed for lack of memory"),
        ((2, 8), 0.5, "probably out of memory"),
        ((0, 8), 0.5, "probably out of memory"),  # its new cgroup counts from 0
        ((2, 7), 0.98, "probably out of memory"),
        ((2, 7), 0.95, "no sign of a clean stop"),
    ],
)
def test_a_restarts_cause_claims_only_what_the_evidence_shows(
    sqlite, crash, kills, counts, memory, cause
):
    kills(crash.process.pid, 2, 7)
    look(memory_limit_band=memory)
    crash()
    kills(crash.process.pid, *counts)
    look(memory_limit_band=memory)
    (row,) = api.list_incidents("boot_started_at")
    assert (row.cause, row.ended_at) == (cause, row.started_at)
    assert titles()[0].endswith(f"The habitat has restarted: {cause}")


def test_a_reboot_is_the_cause_also_of_a_later_start(sqlite, clock, monkeypatch):
    monkeypatch.setattr(system, "uptime", lambda: Uptime("one", 1000, 0))
    tick()
    monkeypatch.setattr(system, "uptime", lambda: Uptime("two", 100, 0))
    for start in ("stopped", "stopped", "b"):
        clock.tick(300)
        tick(boot_started_at=start)
    assert titles() == ["The habitat has stopped", "The habitat is back after 10 min"]
    assert all("the machine rebooted" in row.body for row in inbox())


def test_a_worker_that_is_killed_for_lack_of_memory_is_a_warning(sqlite, kills, webhook):
    api.register_habitat()
    api.register_habitat("worker")  # in the same cgroup
    kills(os.getpid(), 5, 5)
    look()
    look(memory_limit_band=0.98)
    kills(os.getpid(), 6, 6)
    assert [look().action for _ in range(2)] == ["notified", "quiet"]

    assert webhook.types == ["failure", "warning"]
    assert "1 process was killed for lack of memory. Memory" in webhook.titles[1]
    assert (inbox()[-1].severity, api.list_incidents("boot_started_at")) == ("warning", [])


def test_the_next_morning_the_prompt_says_when_for_how_long_and_why(sqlite, clock):
    def run(start, until, **readings):
        while timezone.now().isoformat() < until:
            tick(boot_started_at=start, **readings)
            clock.tick(300)

    clock.move_to("2027-01-03T18:00Z")
    run("a", "2027-01-03T18:05")
    run("b", "2027-01-03T18:10")
    run("b", "2027-01-03T18:15", memory_limit_band=0.98)
    run("stopped", "2027-01-03T21:12")
    run("2027-01-04T05:12:00+08:00", "2027-01-03T21:30")
    assert (
        "- The habitat was down on 2027-01-04 from about 02:15 to 05:12 (2 h 57 min): probably out "
        "of memory.\n"
    ) in api.system_prompt("morning")


def test_kills_that_go_on_are_one_incident_with_an_end(sqlite, kills, webhook, clock):
    api.register_habitat()
    for count in [*range(20), *[19] * 5]:
        kills(os.getpid(), count, count)
        clock.tick(600)
        look()
        if count == 10:
            assert "warning: Processes keep being killed" in api.notification_context().text
    assert [title.partition("] ")[2] for title in webhook.titles][-3:] == [
        "Processes keep being killed for lack of memory",
        "Processes keep being killed for lack of memory",
        "Processes are no longer being killed for lack of memory",
    ]
    assert (len(webhook.titles), titles()[-1] in webhook.titles[-1]) == (6, True)
    assert "- Processes kept being killed for lack of memory on" in api.system_prompt()


@pytest.mark.parametrize("seen_as", ["stopped", "suspended", "the old process"])
def test_a_start_that_a_tick_counts_before_it_sees_it_run_is_counted_once(sqlite, crash, seen_as):
    old = look().markers["boot_started_at"]
    crash()
    tick(boot_started_at=old if seen_as == "the old process" else seen_as)
    look()
    assert len(read_status().state.observed.processes["boot_started_at"].failures) == 1


def test_a_deploy_of_two_workers_is_one_restart_whichever_registers_first(sqlite, configure):
    def deploy(version):
        configure(VERSION=version)
        with ExitStack() as stack:
            workers = []
            for _ in range(2):
                workers.append(subprocess.Popen(["sleep", "60"]))
                stack.callback(end, workers[-1])
            for worker in reversed(workers):
                with mock.patch.object(system, "root_pid", return_value=worker.pid):
                    api.register_habitat("worker")
            tick(hub_version=version)

    deploy("1")
    time.sleep(1.1)  # start times are whole seconds
    deploy("2")
    assert titles() == ["Version changed to 2. The process worker has restarted"]
    assert api.list_incidents() == []


def test_a_lost_baseline_does_not_count_old_restarts_again(sqlite, redis, crash, home, clock):
    look()
    for _ in range(3):
        clock.tick(7200)
        crash()
        look()
    redis.call("FLUSHALL")
    (home / "env-health-mirror.json").unlink()
    clock.tick(300)
    assert (look().markers["restarts"], len(api.list_incidents("boot_started_at"))) == ("normal", 3)


def test_a_deploy_after_a_stop_is_not_given_as_the_reason_for_the_stop(sqlite, clock):
    tick()
    tick(boot_started_at="stopped")
    tick(boot_started_at="b", hub_version="2")
    assert "was down on 2027-01-04 at 12:00: no sign of a clean stop." in api.system_prompt()


def test_an_unstable_habitat_that_runs_is_not_said_to_be_down(sqlite, clock):
    for start in ("a", "stopped", "b", "stopped", "c"):
        tick(boot_started_at=start)
    assert "not running" not in api.system_prompt()
    tick(boot_started_at="stopped")
    assert "The habitat is not running (since" in api.system_prompt()
