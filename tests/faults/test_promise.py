"""The promise, over generated readings, outages, crashes and time.

A tick killed at any point loses no change it had stored and repeats none. After the next full tick,
the inbox's last word on each marker is true, or says that it is unstable.
"""

import itertools
import shutil
from unittest import mock

import pytest
from django.db import OperationalError
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from envhealth.api import environment_status
from envhealth.core.changes import MAX_STEPS
from envhealth.deadline import Budget
from envhealth.models import Notification
from tests.support.readings import GIB, MIB, inbox, tick, titles

CHOICES = {
    "postgres": ["connected", "error"],
    "redis": ["connected", "error"],
    "hub_version": ["1", "2", "3"],
    "disk_free_band": [6 * GIB, int(4.1 * GIB), 3 * GIB, GIB // 2],
    "rss_band": [300 * MIB, 500 * MIB, 600 * MIB],
}
MOVES = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in CHOICES.items()})
MINUTES = st.sampled_from([5, 5, 5, 0, 31, 120, -90])


class Killed(BaseException):
    pass


class Habitat(RuleBasedStateMachine):
    def __init__(self, home, redis, clock):
        super().__init__()
        self.redis, self.clock = redis, clock
        shutil.rmtree(home, ignore_errors=True)
        redis.call("FLUSHALL")
        Notification.objects.all().delete()

    @initialize()
    def begin(self):
        self.readings = {key: values[0] for key, values in CHOICES.items()}
        self.first = tick(**self.readings).markers
        self.owed = set()

    @rule(moves=MOVES, minutes=MINUTES)
    def full_tick(self, moves, minutes):
        result = self.tick(moves, minutes)
        if self.readings["postgres"] == "connected":
            self.check(result.markers)

    @rule(moves=MOVES, minutes=MINUTES, step=st.integers(0, 11))
    def killed_tick(self, moves, minutes, step):
        call, steps = Budget.call, itertools.count()

        def dying(*arguments):
            if next(steps) >= step:
                raise Killed
            return call(*arguments)

        with mock.patch.object(Budget, "call", dying):
            self.tick(moves, minutes)

    @rule(moves=MOVES, minutes=MINUTES, commits=st.booleans())
    def tick_whose_writes_seem_to_fail(self, moves, minutes, commits):
        call = Budget.call

        def failing(budget, resource, work):
            result = call(budget, resource, work) if commits or resource != "database" else None
            if resource == "database":
                raise OperationalError("connection lost")
            return result

        with mock.patch.object(Budget, "call", failing):
            self.tick(moves, minutes)

    @rule()
    def redis_is_emptied(self):
        self.redis.call("FLUSHALL")

    def teardown(self):
        if hasattr(self, "readings"):
            self.full_tick({"postgres": "connected"}, 5)
            self.full_tick({}, 31)
            assert environment_status()["unstable"] == []

    def tick(self, moves, minutes):
        self.readings |= moves
        self.clock.tick(minutes * 60)
        try:
            return tick(**self.readings)
        except Killed:
            return None
        finally:
            for change in environment_status()["held"]:
                self.owed |= {(change["key"], s["at"], s["after"]) for s in change["steps"]}

    def check(self, present):
        word = dict(self.first)
        unstable, told, abridged = set(), set(), set()
        for change in (change for row in inbox() for change in row.payload["changes"]):
            key, steps = change["key"], change["steps"]
            if len(steps) == MAX_STEPS:
                abridged.add(key)
            for step in steps:
                # Each step starts where the last one ended: none is repeated, and none is missing.
                assert step["before"] == word[key] or key in unstable | abridged
                word[key] = step["after"]
                (unstable.add if step.get("note") == "unstable" else unstable.discard)(key)
                told.add((key, step["at"], step["after"]))
        assert {step for step in self.owed if step[0] not in abridged} <= told
        assert {key for key in present if word[key] != present[key]} <= unstable
        assert unstable == set(environment_status()["unstable"])
        assert titles("user") == titles("agent")


@pytest.mark.swallows("connection lost")
def test_the_promise_holds(sqlite, redis, home, clock):
    run_state_machine_as_test(
        lambda: Habitat(home, redis, clock),
        settings=settings(max_examples=40, stateful_step_count=25),
    )
