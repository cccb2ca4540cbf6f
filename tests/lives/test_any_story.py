"""Lives, endings, gaps, versions and ticks are drawn, and an oracle says what must be recorded.

The oracle is written from the tables under "Restarts" in docs/design.md, and shares no code with
the product.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest
from django.apps import apps
from hypothesis import given, settings
from hypothesis import strategies as st

from envhealth import api
from envhealth.testing import isolated
from tests.support.readings import STEADY

START = int(datetime(2027, 1, 5, tzinfo=UTC).timestamp())
INTERVAL, QUARTER = 300, 900
GIVEN = {k: v for k, v in STEADY.items() if k not in ("boot_started_at", "hub_version")}
CAUSES = {
    "crash": "crashed with KeyError: 'plan'",
    "crash after a stop": "crashed with KeyError: 'plan'",
    "memory": "killed for lack of memory",
    "stop": "told to stop",
    "stop and exit": "told to stop",
    "exit": "exit status 3",
    "kill": "no sign of a clean stop",
}
RECORDED = set(CAUSES) - {"memory", "kill"}
CRASHES = {"crash", "crash after a stop", "memory", "exit"}


@dataclass
class Life:
    length: int
    ending: str
    gap: int  # until the next start
    reboots: bool
    deploys: bool
    by_hand: list  # ticks in the gap, as shares of it
    start: int = 0
    ticks: list = field(default_factory=list)  # while it runs
    later_ticks: list = field(default_factory=list)  # in the gap

    @property
    def end(self):
        return self.start + self.length

    @property
    def next_start(self):
        return self.end + self.gap


LIVES = st.builds(
    Life,
    length=st.integers(310, 700),
    ending=st.sampled_from(list(CAUSES)),
    gap=st.sampled_from([2, 40, 100, 250, 500, 800, 1000, 2000]),
    reboots=st.sampled_from([False, False, False, True]),
    deploys=st.booleans(),
    by_hand=st.one_of(st.just([]), st.lists(st.floats(0.55, 0.95), max_size=2, unique=True)),
)


def schedule(lives, ticks_itself):
    """A habitat that ticks itself does so from its start. Cron does while the machine is up."""
    at = START
    for life in lives:
        life.start, at = at, at + life.length + life.gap
        life.reboots = life.reboots and life.ending != "memory"  # a reboot clears that count
        by_hand = [life.end + int(share * life.gap) for share in life.by_hand]
        if ticks_itself:
            life.ticks, by_cron = list(range(life.start, life.end, INTERVAL)), []
        else:
            life.ticks = on_the_grid(life.start, life.end)
            by_cron = on_the_grid(boot_of(life) if life.reboots else life.end, life.next_start)
        if life.reboots:
            by_hand = [t for t in by_hand if t >= boot_of(life)]
        life.later_ticks = sorted(
            {t for t in (*by_hand, *by_cron) if life.end < t < life.next_start}
        )


def on_the_grid(first, last):
    return [t for t in range(first, last) if t % INTERVAL == 7]


def boot_of(life):
    return life.end + life.gap // 2


def cause_of(life):
    if not life.reboots:
        return CAUSES[life.ending]
    if life.ending == "kill":
        return "the machine rebooted"
    return f"{CAUSES[life.ending]}; the machine rebooted"


def outage_of(life, ticks_itself):
    """When it began, or None if that is not known."""
    if life.ending in RECORDED:
        return life.end
    last_tick = life.ticks[-1]
    has_missed_one = life.next_start - last_tick > INTERVAL + 60
    was_off = life.reboots and boot_of(life) - last_tick > INTERVAL - 60
    if (ticks_itself or was_off) and (has_missed_one or life.later_ticks):
        return last_tick
    return life.later_ticks[0] if life.later_ticks else None


def incident_of(life, ticks_itself):
    """Its start, its end, its cause and whether it is pushed. None for only a notice."""
    began, ended = outage_of(life, ticks_itself), life.next_start
    if life.later_ticks:
        return began, ended, cause_of(life), True
    if CAUSES[life.ending] == "told to stop":
        return (began, ended, cause_of(life), False) if life.gap > QUARTER else None
    if life.deploys and life.ending not in CRASHES and ended - life.ticks[-1] <= QUARTER:
        return None
    began = began or ended
    return began, ended, cause_of(life), ended - began > QUARTER


def play(lives, ticks_itself, machine, clock, configure):
    """Each restart's incident, in the oracle's form."""

    def go_to(at):
        clock.move_to(datetime.fromtimestamp(at, UTC))

    def tick(at):
        go_to(at)
        api.run_tick(GIVEN)

    endings = {
        "crash": [machine.crash],
        "crash after a stop": [machine.tell_to_stop, machine.crash],
        "memory": [machine.run_out_of_memory],
        "stop": [machine.terminate],
        "stop and exit": [machine.tell_to_stop, lambda: machine.exit(-15)],
        "exit": [lambda: machine.exit(3)],
        "kill": [machine.stop],
    }
    for model in apps.get_app_config("envhealth").get_models():
        model.objects.all().delete()
    go_to(START - 86400)
    machine.boot()
    version, pushed_after = 0, {}
    with isolated() as env:
        configure(VERSION="0")
        go_to(START)
        machine.start(ticks=ticks_itself)
        for life in lives:
            for at in life.ticks[life is not lives[0] :]:
                tick(at)
            go_to(life.end)
            for step in endings[life.ending]:
                step()
            if life.reboots:
                go_to(boot_of(life))
                machine.boot()
            for at in life.later_ticks:
                tick(at)
            go_to(life.next_start)
            version += life.deploys
            configure(VERSION=str(version))
            machine.start(ticks=ticks_itself)
            tick(
                life.next_start
                if ticks_itself
                else on_the_grid(life.next_start, life.next_start + INTERVAL)[0]
            )
            pushed_after[life.next_start] = any("Habitat: " in push.body for push in env.pushes)
            env.pushes.clear()
    rows = api.list_incidents("boot_started_at")
    times = [(int(r.started_at.timestamp()), int(r.ended_at.timestamp()), r.cause) for r in rows]
    return sorted((began, ended, cause, pushed_after[ended]) for began, ended, cause in times)


@pytest.fixture(autouse=True)
def each_restart_by_itself(monkeypatch):
    """A crash loop and an unstable marker sum restarts up, and have tests of their own."""
    monkeypatch.setattr("envhealth.markers.processes.rules.FREQUENT", 99)
    monkeypatch.setattr("envhealth.core.flapping.CHANGES", 99)


def check(machine, clock, configure, examples):
    machine.start()

    @settings(max_examples=examples)
    @given(st.lists(LIVES, min_size=1, max_size=3), st.booleans())
    def agrees(lives, ticks_itself):
        schedule(lives, ticks_itself)
        expected = [found for life in lives if (found := incident_of(life, ticks_itself))]
        recorded = play(lives, ticks_itself, machine, clock, configure)
        assert recorded == expected
        if not any(life.by_hand for life in lives):
            return
        for life in lives:
            life.by_hand = []
        schedule(lives, ticks_itself)
        with_extra_ticks = {ended: began for began, ended, *_ in recorded}
        for began, ended, *_ in play(lives, ticks_itself, machine, clock, configure):
            assert with_extra_ticks[ended] <= began, "an extra tick has shortened an outage"

    agrees()


def test_the_record_agrees_with_the_tables(machine, clock, configure):
    check(machine, clock, configure, examples=12)


@pytest.mark.long
def test_the_record_agrees_with_the_tables_in_many_stories(machine, clock, configure):
    check(machine, clock, configure, examples=300)
