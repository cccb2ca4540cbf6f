"""A leak is one incident, and memory that merely moves is none."""

import random
import sys

import psutil
import pytest

from envhealth import api
from envhealth.core import growth
from envhealth.core.state import Trend
from envhealth.markers.memory.markers import total_memory
from envhealth.markers.processes.system import tree
from envhealth.store import baseline
from envhealth.store.status import read_status
from tests.support.readings import GIB, MIB, inbox, tick
from tests.support.site import wait_for_output


@pytest.fixture
def live(sqlite, clock):
    """Ticks every 20 minutes, with the MiB that `size` gives for the hours that have passed."""

    def live(hours, size, until=lambda: False):
        for step in range(1, hours * 3 + 1):
            clock.tick(1200)
            tick(rss_band=int(size(step / 3) * MIB))
            if until():
                break
        return step / 3

    return live


@pytest.mark.long
@pytest.mark.parametrize(("rate", "within"), [(220, 5), (12, 48)])
def test_a_leak_is_one_push_and_one_incident(live, webhook, rate, within):
    live(26, lambda hours: 400)
    found = live(within, lambda hours: 400 + rate * hours, until=lambda: webhook.messages)
    assert webhook.titles == ["[habitat-1] Memory (RSS) keeps growing"]
    live(12, lambda hours: 400 + rate * (found + hours))
    live(1, lambda hours: 400)
    (leak,) = api.list_incidents("rss_band")
    assert (webhook.types, leak.cause) == (["warning", "success"], f"about {rate} MiB an hour")


@pytest.mark.long
def test_a_step_over_a_bands_edge_is_one_plain_notice(live, webhook):
    live(26, lambda hours: 480)
    live(30, lambda hours: 530)
    assert ([row.severity for row in inbox("agent") if "Memory" in row.title]) == ["info"]
    assert (webhook.messages, api.list_incidents("rss_band")) == ([], [])


def growing_hours(readings):
    trend, found = Trend(), []
    for hour, reading in enumerate(readings, 1000):
        trend = growth.update(trend, hour * 3600, reading, 512)
        found += [hour - 1000] * (trend.base is not None)
    return found


def test_warming_up_on_the_first_day_and_a_daily_climb_are_no_growth():
    assert growing_hours([min(200 * hour, 2000) for hour in range(72)]) == []
    assert growing_hours([300 + 45 * (hour % 24) for hour in range(240)]) == []


def test_growth_ends_a_day_after_its_last_high():
    hours = growing_hours([400] * 30 + [400 + 200 * n for n in range(10)] + [2200] * 24 * 2)
    assert (hours[0] <= 35, 60 <= hours[-1] <= 66) == (True, True)


@pytest.mark.long
def test_the_stored_state_stays_small_for_a_year(sqlite, clock):
    rng, largest = random.Random(1), 0
    for step in range(365 * 8):
        clock.tick(3 * 3600 if step < 357 * 8 else 1200)
        tick(
            rss_band=rng.randrange(16 * GIB),
            disk_free_band=rng.randrange(12 * GIB),
            hub_version=str(step // 8),
            redis=rng.choice(["connected"] * 20 + ["error"]),
        )
        largest = max(largest, len(baseline.encode(read_status().state)))
    assert largest < 40 << 10


FORKS = """
import os, time
shared = bytes(range(256)) * (400 << 10)
for _ in range(4):
    if not os.fork():
        break
else:
    print("ready", flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux tells which pages are shared")
def test_pages_that_preloaded_workers_share_count_once(site):
    with site.started([sys.executable, "-c", FORKS]) as master:
        wait_for_output(master, "ready")
        assert 100 * MIB < total_memory(tree(master.pid))[0] < 150 * MIB


def test_a_marker_whose_lower_values_are_worse_keeps_falling(sqlite, clock, add):
    bands = api.Bands([200, 400, 600], ["none", "low", "half", "full"], worse="lower")
    add(api.Marker("credit", "Credit", int, bands, "warning", level={}, learn_range=True))
    for hour in range(34):
        clock.tick(3600)
        tick(credit=700 - 40 * max(0, hour - 26))
    assert "Credit keeps falling" in [row.title for row in inbox()]


def test_a_forecast_is_left_out_once_the_trouble_is_over(sqlite, clock):
    for free in [*range(200, 130, -10), *[200] * 3]:
        clock.tick(300)
        tick(disk_free_band=free * GIB)
    assert "): 120 GiB an hour.\n" in api.system_prompt()
