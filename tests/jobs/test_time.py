"""Whose clock a job goes by: cron's zone, and only the time in which the machine is awake."""

import os
import shutil
import subprocess
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import psutil
import pytest
from django.core.management import CommandError, call_command

from envhealth import api
from envhealth.core.state import Uptime
from envhealth.markers.calls import jobs, zones
from tests.support.calls import condition
from tests.support.readings import tick
from tests.support.servers import end, wait_until

HALF_AN_HOUR, DAY = timedelta(minutes=30), timedelta(days=1)


class Laptop:
    """It ticks every quarter of an hour while it is awake."""

    def __init__(self, clock, monkeypatch):
        self.clock, self.boots, self.booted, self.asleep = clock, 0, time.time() - 9999, 0
        monkeypatch.setattr("envhealth.markers.processes.system.uptime", self.uptime)

    def uptime(self):
        return Uptime(str(self.boots), int(time.time() - self.booted), self.asleep)

    def work(self, minutes):
        for step in [15] * (minutes // 15) + [minutes % 15]:
            self.clock.tick(step * 60)
            status = tick().markers["sync.status"]
        return status

    def sleep(self, minutes):
        self.clock.tick(minutes * 60)
        self.asleep += minutes * 60

    def switch_off(self, minutes):
        self.clock.tick(minutes * 60)
        self.boots, self.booted, self.asleep = self.boots + 1, time.time(), 0


@pytest.fixture
def laptop(sqlite, clock, monkeypatch):
    return Laptop(clock, monkeypatch)


@pytest.mark.parametrize("rest", [Laptop.sleep, Laptop.switch_off])
@pytest.mark.parametrize("is_running", [False, True])
def test_a_night_does_not_count_towards_every(laptop, rest, is_running):
    job = api.track("sync", every=HALF_AN_HOUR)
    job.record(None)
    if is_running:
        job.__enter__()
    laptop.work(5)
    rest(laptop, 8 * 60)
    assert laptop.work(32) == "ok"
    assert laptop.work(3) == "overdue"
    assert condition()["level"] == "warning"


def test_naps_that_are_too_short_for_a_pause_do_not_count(laptop):
    api.track("sync", every=HALF_AN_HOUR).record(None)
    laptop.work(0)
    for _ in range(5):
        laptop.sleep(10)
        assert laptop.work(2) == "ok"


def test_a_night_before_the_last_run_is_not_added_to_it(laptop):
    job = api.track("sync", every=HALF_AN_HOUR)
    job.record(None)
    laptop.work(5)
    laptop.sleep(8 * 60)
    job.record(None)
    laptop.work(1)
    assert laptop.work(40) == "overdue"


@pytest.mark.long
def test_a_dead_daily_job_is_reported_on_a_laptop_that_is_awake_for_two_hours_at_a_time(laptop):
    api.track("sync", every=DAY).record(None)
    for _ in range(13):
        assert laptop.work(120) == "ok"
        laptop.sleep(6 * 60)
    assert laptop.work(120) == "overdue"


@pytest.fixture
def container(monkeypatch):
    """Starts what stands for process 1, on a machine whose /etc/localtime is in UTC."""
    started = []
    monkeypatch.setattr(zones, "MACHINE_ZONE", Path("/no/such/zone"))

    def start(variable, script="echo; exec sleep 99"):
        environment = {"PATH": os.environ["PATH"], "TZ": variable}
        started.append(subprocess.Popen(["sh", "-c", script], env=environment, stdout=-1))
        with started[-1].stdout as output:
            output.readline()
        monkeypatch.setattr(zones, "FIRST_PID", started[-1].pid)
        wait_until(lambda: psutil.Process(started[-1].pid).environ())
        return psutil.Process(started[-1].pid)

    yield start
    for process in started:
        for child in psutil.Process(process.pid).children():
            child.kill()
        end(process)


@pytest.mark.parametrize("variable", ["Asia/Shanghai", ":Asia/Shanghai", "CST-8", "<+08>-8"])
def test_in_a_container_a_schedule_is_in_the_zone_of_tz(sqlite, configure, at, container, variable):
    container(variable)
    configure(JOBS={"backup": "0 3 * * *"})
    at("04T03:01", run="")
    assert at("04T20:00") == "ok"
    assert at("05T04:05") == "overdue"


def test_a_cron_daemon_that_was_started_without_tz_follows_the_machine(container, tmp_path):
    shutil.copy(shutil.which("sleep"), tmp_path / "cron")
    first = container("Asia/Shanghai", f"env -u TZ {tmp_path}/cron 99 & echo; wait")
    wait_until(lambda: [c for c in first.children() if c.name() == "cron" and c.environ()])
    assert zones.of_cron()[0] == "UTC"


@pytest.mark.parametrize(("first", "zone"), [("tini", "Asia/Tokyo"), ("systemd", "UTC")])
def test_if_process_1_is_another_users_our_own_tz_counts_only_in_a_container(
    container, monkeypatch, first, zone
):
    def environ(process):
        if process.pid != os.getpid():
            raise psutil.AccessDenied
        return {"TZ": "Asia/Tokyo"}

    container("Asia/Tokyo")
    with mock.patch.multiple(psutil.Process, environ=environ, name=lambda process: first):
        assert zones.of_cron()[0] == zone


def test_a_tz_that_names_no_zone_is_reported(configure, container):
    container("Mars/Olympus")
    configure(JOBS={"backup": "@daily", "own": {"schedule": "@daily", "time_zone": "UTC"}})
    (problem,) = jobs.declared().problems
    assert "'backup', whose time_zone must be given in JOBS" in str(problem)


@pytest.mark.swallows("CRONJOBS")
def test_an_entry_of_cronjobs_that_cron_never_runs_is_reported(sqlite, settings):
    settings.CRONJOBS = [("0 3 * * mon-sun", "work.export")]
    with pytest.raises(CommandError, match=r"CRONJOBS has the job 'export', .*mon-sun"):
        call_command("check", tags=["envhealth"])
    tick()
    assert condition()["cause"] == "CRONJOBS"


def test_so_is_such_a_schedule_of_the_tick(settings):
    settings.CRONJOBS = [("*/5 * * * mon-sun", jobs.CALL_COMMAND, ["envhealth_tick"])]
    with pytest.raises(CommandError, match="CRONJOBS has the job 'envhealth_tick'"):
        call_command("check", tags=["envhealth"])


def test_an_entry_in_jobs_stands_in_for_a_schedule_that_only_another_cron_takes(
    settings, configure
):
    settings.CRONJOBS = [("0 3 * * mon-sun", "work.export")]
    configure(JOBS={"export": "0 3 * * *"})
    assert jobs.declared().problems == []


@pytest.mark.long
def test_a_name_that_the_variable_repeats_is_named_and_costs_no_other(site):
    site.env["ENVHEALTH_JOBS"] = "sync=@daily backup=@daily sync=@hourly sync=@weekly"
    assert "ENVHEALTH_JOBS has 'sync' more than once" in site.run("check", status=1).stderr
    assert site.tick()["markers"].keys() >= {"backup.status", "sync.status"}
