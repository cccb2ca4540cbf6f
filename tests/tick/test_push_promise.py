"""Pushes and incidents, over generated trouble, refusals, silences and restores of each store.

late      A critical marker's latest push says so, whenever the target can be reached.
stale     So does any other's, once it has kept its value for 40 minutes.
repeated  A marker gets no more pushes than it had changes, plus one for each restore.
history   Exactly the markers in trouble have an open incident, and all trouble had one.
"""

from collections import Counter

import pytest
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from envhealth import api
from envhealth.models import Baseline, Incident, Notification, StoredState
from tests.support import backups
from tests.support.readings import tick

LEVELS = {
    "fine": "ok",
    "slow": "warning",
    "dead": "critical",
    "connected": "ok",
    "error": "critical",
}
LABELS = {"alpha": "Alpha", "beta": "Beta", "postgres": "PostgreSQL"}
OWN = st.sampled_from(["fine", "slow", "dead"])
MOVES = st.fixed_dictionaries(
    {}, optional={"alpha": OWN, "beta": OWN, "postgres": st.sampled_from(["connected", "error"])}
)
KEYS = st.sets(st.sampled_from(sorted(LABELS)))
STILL = 8  # ticks


class Pushes(RuleBasedStateMachine):
    def __init__(self, home, redis, clock, webhook, configure):
        super().__init__()
        self.home, self.redis, self.clock = home, redis, clock
        self.webhook, self.configure = webhook, configure
        backups.wipe(home)
        if redis:
            redis.call("FLUSHALL")
        for model in (Notification, Baseline, Incident, StoredState):
            model.objects.all().delete()
        webhook.messages.clear()
        webhook.refused_words = set()

    @initialize()
    def begin(self):
        self.values = {"alpha": "fine", "beta": "fine", "postgres": "connected"}
        self.changes, self.ticks_held, self.restores = Counter(), Counter(), 0
        self.trouble = []
        self.run({})
        self.back_up()

    @rule(moves=MOVES, has_targets=st.sampled_from([True, True, True, False]))
    def run(self, moves, has_targets=True):
        moved = [key for key, value in moves.items() if value != self.values[key]]
        self.changes.update(moved)
        self.ticks_held = Counter({k: 1 if k in moved else self.ticks_held[k] + 1 for k in LABELS})
        self.values |= moves
        self.clock.tick(300)
        self.configure(NOTIFY_URLS=[self.webhook.url] * has_targets)
        tick(**self.values)
        self.trouble += [(k, timezone.now()) for k, v in self.values.items() if LEVELS[v] != "ok"]
        if has_targets:
            self.check_pushes()

    @rule(key=st.sampled_from(["alpha", "beta"]), bad=OWN)
    def flap(self, key, bad):
        for value in (bad, "fine") * 2:
            self.run({key: value})

    @rule(keys=KEYS)
    def refuse(self, keys):
        self.webhook.refused_words = {f"{LABELS[key]}:" for key in keys}

    @rule(keys=KEYS, minutes=st.sampled_from([7, 37]))
    def silence(self, keys, minutes):
        api.silence(minutes, keys or None)

    @rule()
    def back_up(self):
        self.backups = {
            "database": backups.of_database(),
            "home": backups.of_home(self.home),
            "no home": lambda: backups.wipe(self.home),
            "redis": backups.of_redis(self.redis) if self.redis else int,
        }

    @rule(store=st.sampled_from(["database", "home", "no home", "redis"]), moves=MOVES)
    def restore(self, store, moves):
        """One store at a time, while the database is up, so that another has all that it lost."""
        self.run({"postgres": "connected"})
        self.backups[store]()
        self.restores += 1
        self.ticks_held.clear()
        if store == "database":  # rows from before the state's latest few are lost with it
            self.trouble = self.trouble[-10:]
        self.run(moves | {"postgres": "connected"})

    def teardown(self):
        if not hasattr(self, "values"):
            return
        api.end_silence()
        self.refuse(set())
        for _ in range(STILL):
            self.run({"postgres": "connected"})
        rows = api.list_incidents()
        in_trouble = sorted(key for key, value in self.values.items() if LEVELS[value] != "ok")
        assert sorted(row.key for row in rows if row.ended_at is None) == in_trouble
        for key, at in self.trouble:
            assert any(r.key == key and r.started_at <= at <= (r.ended_at or at) for r in rows)

    def check_pushes(self):
        silences = api.environment_status()["silences"]
        for key, label in LABELS.items():
            lines = [line for line in self.webhook.lines if line.startswith(f"{label}: ")]
            assert len(lines) <= self.changes[key] + self.restores
            is_silenced = any(key in (silence["keys"] or LABELS) for silence in silences)
            level = LEVELS[self.values[key]]
            if is_silenced or f"{label}:" in self.webhook.refused_words:
                continue
            if level == "critical" or self.ticks_held[key] >= STILL:
                pushed = lines[-1].partition(" (")[0].split()[-1] if lines else "fine"
                assert LEVELS[pushed] == level


@pytest.mark.swallows("it refused")
@pytest.mark.parametrize("with_redis", [False, True])
@pytest.mark.parametrize("examples", [5, pytest.param(60, marks=pytest.mark.long)])
def test_pushes_follow_the_incidents(
    sqlite, home, clock, webhook, configure, add, request, with_redis, examples
):
    redis = request.getfixturevalue("redis") if with_redis else None
    add(*(api.Marker(key, LABELS[key], str, level=LEVELS.get) for key in ("alpha", "beta")))
    run_state_machine_as_test(
        lambda: Pushes(home, redis, clock, webhook, configure),
        settings=settings(max_examples=examples, stateful_step_count=20),
    )
