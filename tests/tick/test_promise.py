"""The promise, over generated readings, outages, crashes, silences, restores and time.

A tick killed at any point loses no change it had stored and repeats none. After the next full tick,
the inbox's last word on each marker is true, gives a range that holds it, or says it is unstable.
"""

import itertools
from unittest import mock

import pytest
from django.db import OperationalError
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from envhealth.api import builtin_marker, end_silence, environment_status, silence
from envhealth.core.state import MAX_STEPS
from envhealth.infra.threads import Budget
from envhealth.models import Baseline, Incident, Notification, StoredState
from tests.support import backups
from tests.support.readings import GIB, MIB, inbox, tick, titles

CHOICES = {
    "postgres": ["connected", "connected", "error"],
    "redis": ["connected", "error"],
    "hub_version": ["1", "2", "3"],
    "disk_free_band": [6 * GIB, int(4.1 * GIB), 3 * GIB, GIB // 2, None],
    "rss_band": [300 * MIB, 600 * MIB, 1200 * MIB],
}
MOVES = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in CHOICES.items()})
MINUTES = st.sampled_from([5, 5, 5, 0, 31, 120, -90, 9 * 1440])


class Killed(BaseException):
    pass


def holds(key, word, value):
    if word.get("range"):
        return builtin_marker(key).bands.holds(word["range"], value)
    return word["after"] == value


class Habitat(RuleBasedStateMachine):
    def __init__(self, home, redis, clock, *, restores):
        super().__init__()
        self.home, self.redis, self.clock, self.restores = home, redis, clock, restores
        backups.wipe(home)
        redis.call("FLUSHALL")
        for model in (Notification, Baseline, Incident, StoredState):
            model.objects.all().delete()

    @initialize()
    def begin(self):
        self.readings = {key: values[0] for key, values in CHOICES.items()}
        self.first = tick(**self.readings).markers
        self.owed = set()
        self.back_up()

    @rule(moves=MOVES, minutes=MINUTES)
    def full_tick(self, moves, minutes):
        before = len(inbox())
        result = self.tick(moves, minutes)
        assert len(inbox()) <= before + 1
        if self.readings["postgres"] == "connected":
            self.check(result.markers)

    @rule(key=st.sampled_from(["rss_band", "disk_free_band"]), minutes=st.sampled_from([5, 61]))
    def wander(self, key, minutes):
        for reading in CHOICES[key][0:3:2] * 2:
            self.full_tick({key: reading}, minutes)

    @rule(moves=MOVES, minutes=MINUTES, step=st.integers(0, 15))
    def killed_tick(self, moves, minutes, step):
        call, steps = Budget.call, itertools.count()

        def dying(*arguments):
            if next(steps) >= step:
                raise Killed
            return call(*arguments)

        with mock.patch.object(Budget, "call", dying):
            self.tick(moves, minutes)

    @rule(moves=MOVES, minutes=MINUTES, commits=st.booleans(), after=st.integers(0, 1))
    def tick_whose_writes_seem_to_fail(self, moves, minutes, commits, after):
        call, calls = Budget.call, itertools.count()

        def failing(budget, resource, work):
            if resource != "database" or next(calls) < after:
                return call(budget, resource, work)
            if commits:
                call(budget, resource, work)
            raise OperationalError("connection lost")

        with mock.patch.object(Budget, "call", failing):
            self.tick(moves, minutes)

    @rule(
        keys=st.sampled_from([None, ["rss_band", "redis"]]), minutes=st.sampled_from([0, 12, 200])
    )
    def start_or_end_a_silence(self, keys, minutes):
        silence(minutes, keys) if minutes else end_silence()

    @rule()
    def redis_is_emptied(self):
        self.redis.call("FLUSHALL")

    @precondition(lambda self: self.restores)
    @rule()
    def back_up(self):
        self.backups = {
            "database": backups.of_database(),
            "redis": backups.of_redis(self.redis),
            "home": backups.of_home(self.home),
            "no home": lambda: backups.wipe(self.home),
        }

    @precondition(lambda self: self.restores)
    @rule(stores=st.sets(st.sampled_from(["database", "redis", "home", "no home"]), min_size=1))
    def restore(self, stores):
        for store in sorted(stores):
            self.backups[store]()

    def teardown(self):
        if hasattr(self, "readings"):
            end_silence()
            self.full_tick({"postgres": "connected"}, 5)
            self.full_tick({}, 31)
            status = environment_status()
            assert status["unstable"] == status["held"] == []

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
        status = environment_status()
        silenced = {change["key"] for change in status["held"]}
        assert not silenced or status["silences"]
        changes = [change for row in inbox() for change in row.payload["changes"]]
        words = {change["key"]: change for change in changes}
        for key in present.keys() - silenced:
            # After a restore, a marker may have moved without the inbox ever having spoken of it.
            if word := words.get(key, None if self.restores else {"after": self.first[key]}):
                assert word.get("unstable") or holds(key, word, present[key])
                assert word.get("unstable", False) == (key in status["unstable"])
        assert titles("user") == titles("agent")
        if not self.restores:
            self.check_steps(changes, silenced)

    def check_steps(self, changes, silenced):
        words = {key: {"after": value} for key, value in self.first.items()}
        told, abridged = set(), {c["key"] for c in changes if len(c["steps"]) == MAX_STEPS}
        for key, step in ((c["key"], step) for c in changes for step in c["steps"]):
            # Each step starts where the last one ended: none is repeated, and none is missing.
            was_unstable = words[key].get("event") == "unstable"
            assert was_unstable or key in abridged or holds(key, words[key], step["before"])
            words[key] = step
            told.add((key, step["at"], step["after"]))
        assert {step for step in self.owed if step[0] not in abridged | silenced} <= told


@pytest.mark.swallows("connection lost")
@pytest.mark.parametrize("restores", [False, True], ids=["crashes", "restores too"])
@pytest.mark.parametrize("examples", [6, pytest.param(80, marks=pytest.mark.long)])
def test_the_promise_holds(sqlite, redis, home, clock, restores, examples):
    run_state_machine_as_test(
        lambda: Habitat(home, redis, clock, restores=restores),
        settings=settings(max_examples=examples, stateful_step_count=25),
    )
