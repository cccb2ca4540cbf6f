"""Each run of a job is followed by itself."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from unittest import mock

import pytest

from envhealth import api
from envhealth.core.inputs import TickInput
from envhealth.core.state import State
from envhealth.infra import clock as times
from envhealth.markers.calls import jobs, outcomes, readings, runs, tracking
from envhealth.markers.processes import system
from tests.support.calls import condition, errors
from tests.support.readings import tick
from tests.support.servers import end, wait_until

HOUR, GRACE = 3600, 600
HOURLY = {"backup": {"schedule": "0 * * * *", "limit": 600}}


class Processes:
    """Staged processes, in which this one's runs appear to be."""

    def __init__(self, monkeypatch):
        self.current, self.alive, self._pids = None, set(), count(1 << 23)
        boot = system.machine().boot_id
        monkeypatch.setattr(tracking, "os", mock.Mock(urandom=tracking.os.urandom))
        monkeypatch.setattr(tracking, "_started", set())
        tracking.os.getpid = lambda: self.current
        staged = mock.Mock(machine=system.machine, is_running=lambda one: one.pid in self.alive)
        staged.identify = lambda pid: system.Identity(self.current, 1, boot)
        monkeypatch.setattr(runs, "system", staged)

    def begin(self, pid=None, **options):
        """Begin a run, in a new process unless one is given."""
        self.current = pid or next(self._pids)
        self.alive.add(self.current)
        call = api.track("backup", **options).__enter__()
        call.pid = self.current
        return call


@pytest.fixture
def processes(monkeypatch):
    return Processes(monkeypatch)


def test_a_hung_run_is_overdue_after_the_next_has_left_at_a_lock_and_then_its_kill_is_seen(
    sqlite, configure, at, processes
):
    configure(JOBS=HOURLY)
    at("05T03:00")
    hung = processes.begin()
    assert at("05T04:00") == "overdue"
    processes.begin().end(None)
    assert at("05T04:05") == "overdue"
    assert condition()["cause"] == "still running since 2027-01-05 03:00"
    processes.alive.remove(hung.pid)
    assert at("05T04:10") == "failing"


@pytest.mark.long
def test_the_same_with_wrapped_commands(sqlite, site):
    wrapped = [*site.command, "envhealth_run", "backup", "--"]
    with site.started([*wrapped, "sleep", "99"]) as hung:
        wait_until(lambda: errors("backup"))
        site.execute([*wrapped, "true"])
        assert tick().markers["backup.status"] == "ok"
        end(hung)
    assert tick().markers["backup.status"] == "failing"


def test_a_loop_that_a_deploy_has_cut_short_is_fine_once_it_runs_again(sqlite, at, processes):
    every = timedelta(minutes=10)
    old = processes.begin(every=every)
    at("04T12:05")
    processes.alive.remove(old.pid)
    processes.begin(every=every).end(None)
    assert at("04T12:10") == "ok"


def test_a_run_in_another_container_is_followed_only_until_the_next_ends(sqlite, configure, at):
    configure(JOBS=HOURLY)
    at("05T03:00")
    with mock.patch.object(runs, "_pid_namespace", return_value="pid:[1]"):
        api.track("backup").__enter__()
    assert at("05T03:15") == "overdue"
    assert at("05T04:00", run="") == "ok"


def test_a_run_whose_end_has_been_rotated_away_is_not_hung(sqlite, at, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_SIZE", 500)
    loop = api.track("backup", every=timedelta(minutes=10))
    with loop:
        at("04T12:05")
    at("04T12:05:01")
    with loop:
        at("04T12:10")
    for _ in range(10):
        with loop:
            pass
    at("04T12:15")
    assert at("04T12:30", run="") == "ok"


@pytest.mark.swallows("No space")
def test_a_run_whose_end_could_not_be_stored_ends_when_the_next_begins(sqlite, configure, at):
    configure(JOBS=HOURLY)
    at("05T03:00")
    call = api.track("backup").__enter__()
    with mock.patch.object(outcomes, "add", side_effect=OSError("No space")):
        call.end(None)
    at("05T04:00")
    with api.track("backup"):
        pass
    assert at("05T04:05") == "ok"


@dataclass
class Attempt:
    began: int
    call: object
    is_killed: bool = False


class Oracle:
    """The reference's rules for a job that runs on the hour. It knows all that has happened."""

    def __init__(self, watched_from, limit):
        self.limit = limit
        self.running = []
        self.last_event = watched_from
        self.has_failed = False

    def end(self, attempt, now, *, failed):
        self.running.remove(attempt)
        self.last_event = now
        if failed is not None:
            self.has_failed = failed

    def notice_kills(self, now):
        """A killed run has failed by the next tick, or by the first run of a new process."""
        for attempt in [attempt for attempt in self.running if attempt.is_killed]:
            self.end(attempt, now, failed=True)

    def status(self, now):
        def next_is_overdue(since):
            return now > (since // HOUR + 1) * HOUR + GRACE

        def is_past_limit(attempt):
            if self.limit:
                return now - attempt.began > self.limit
            return next_is_overdue(attempt.began)

        if next_is_overdue(self.last_event) or any(map(is_past_limit, self.running)):
            return "overdue"
        return "failing" if self.has_failed else "ok"


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_hung_and_killed_runs_agree_with_the_reference(
    configure, processes, monkeypatch, seed
):
    rng, now, state, seen = random.Random(seed), 1799035200, State(markers={}), Counter()
    monkeypatch.setattr(times, "now", lambda: now)
    oracle = Oracle(now, rng.choice([None, 900, 2 * HOUR]))
    configure(JOBS={"backup": {"schedule": "0 * * * *", "grace": GRACE, "limit": oracle.limit}})

    for action in ["tick", *rng.choices(["begin", "end", "kill", "tick"], [3, 4, 1, 4], k=250)]:
        live = [attempt for attempt in oracle.running if not attempt.is_killed]
        if action == "tick":
            inputs = TickInput(now=now, identity="", markers={}, observations={})
            state, found = readings.observe(
                state, inputs, jobs.declared(), reset=False, writes=True
            )
            oracle.notice_kills(now)
            assert found["backup.status"].value == oracle.status(now)
            seen[oracle.status(now)] += 1
        elif action == "begin":
            # It is either a thread in a process that has run the job before, or a new process.
            pid = rng.choice([None, *sorted(processes.alive)[-1:]])
            if pid is None:
                oracle.notice_kills(now)
            oracle.running.append(Attempt(now, processes.begin(pid, ignore=KeyError)))
            oracle.last_event = now
        elif action == "end" and live:
            error, failed = rng.choice(
                [(None, False)] * 3 + [(OSError(), True), (KeyError(), None)]
            )
            (attempt := rng.choice(live)).call.end(error)
            oracle.end(attempt, now, failed=failed)
        elif action == "kill" and live:
            processes.alive.remove(pid := rng.choice(live).call.pid)
            for attempt in live:
                attempt.is_killed = attempt.call.pid == pid
        now += rng.choice([0, 1, 60, 300, 300, 1500])
    assert seen.keys() == {"ok", "failing", "overdue"}
