"""A marker that learns its range is quiet about the usual."""

import random
from dataclasses import replace

import pytest

from envhealth.api import Bands, Marker
from envhealth.core import ranges
from envhealth.core.decision import begin
from envhealth.store import baseline
from tests.support.life import Life
from tests.support.readings import GIB, MIB

DAY = 288  # ticks


class Memory(Life):
    """RSS in band 0, 1, 2 and so on."""

    def __init__(self, *bands):
        super().__init__(rss_band=256 * MIB)
        self.through(*bands)

    def through(self, *bands, minutes=5):
        told = (self.told(minutes, rss_band=(512 * band + 256) * MIB) for band in bands)
        return [step for steps in told for step in steps]

    @property
    def range(self):
        return ranges.range_of(
            self.markers["rss_band"], self.state.marker_state("rss_band").range_stats
        )


def test_first_moves_are_told_and_a_return_to_a_worse_band_gives_the_range():
    life = Memory()
    assert life.through(2, 0) == ["1024-1536MiB info", "0-512MiB info"]
    assert life.range is None
    assert life.through(1) == ["512-1024MiB info range"]
    assert life.range == ("0-512MiB", "1024-1536MiB")


def test_moves_within_the_range_change_the_value_and_nothing_else():
    life = Memory(2, 0, 1)
    revision, pushes = life.state.revision, list(life.pushes)
    plans = [life.decide(rss_band=(512 * band + 256) * MIB) for band in (0, 2, 0, 1, 0, 2)]
    assert {(plan.action, plan.news) for plan in plans} == {("quiet", ())}
    assert (life.state.revision, life.pushes, life.state.unstable) == (revision, pushes, [])
    assert life.state.markers["rss_band"] == "1024-1536MiB"


def test_moves_among_ordinary_bands_are_never_flapping():
    assert Memory().through(1, 2, 3, 4, 5)[-1] == "2560-3072MiB info"


def test_a_band_outside_the_range_is_info_with_the_wider_range():
    life = Memory(1, 0, 1)
    (change,) = life.decide(rss_band=2000 * MIB).notice.changes
    assert (change.severity, change.steps[0].range) == ("info", ("0-512MiB", "1536-2048MiB"))


def test_bands_are_forgotten_after_eight_days():
    life = Memory(3, 0, 3, 0, 1)
    life.through(*[0, 1] * 4, minutes=1438)
    assert life.range == ("0-512MiB", "1536-2048MiB")
    life.through(0, 0)
    assert life.range == ("0-512MiB", "512-1024MiB")
    assert life.through(3) == ["1536-2048MiB info range"]
    life.through(*[0] * 9, minutes=1440)
    assert (life.range, life.through(1)) == (None, ["512-1024MiB info"])


def test_a_reset_forgets_the_range():
    life = Memory(1, 0, 1, 0)
    life.decide(how=begin)
    assert life.through(1) == ["512-1024MiB info"]


def test_a_range_never_hides_a_bad_band_and_the_way_out_gives_the_range():
    life = Life()
    for free in (3, 6, 3):
        life.decide(disk_free_band=free * GIB)
    for _ in range(2):
        assert life.told(61, disk_free_band=int(1.5 * GIB)) == ["1-2GiB warning"]
        (change,) = life.decide(61, disk_free_band=3 * GIB).notice.changes
        assert change.steps[0].range == ("2-4GiB", "4-8GiB")


def test_no_range_spans_a_bad_band():
    marker = Marker("m", "M", int, Bands([1, 2], ["a", "b", "c"]), learn_range=True)
    life = Life(replace(marker, level=lambda band: "warning" if band == "b" else "ok"), m=0)
    assert [life.told(m=n) for n in (2, 0, 2)] == [["c info"], ["a info"], ["c info"]]


def test_a_daily_climb_and_a_nightly_backup_are_quiet_after_the_second_day():
    life, told = Life(rss_band=300 * MIB, disk_free_band=9 * GIB, disk_outlook=None), {}
    for tick in range(7 * DAY):
        day, hour = tick // DAY, tick % DAY / 12
        backup = min(1, (hour - 3) * 2) if 3 <= hour < 5 else 0
        plan = life.decide(
            hub_version=str(day),
            rss_band=int((300 + 45 * hour) * MIB),
            disk_free_band=int((9 - 2.5 * backup) * GIB),
        )
        told.setdefault(day, []).extend(change.key for change in plan.news)
    assert [told[day] for day in range(2, 7)] == [["hub_version"]] * 5


@pytest.mark.parametrize(
    ("days", "minutes"), [(2, 5), pytest.param(365, 30, marks=pytest.mark.long)]
)
def test_what_is_remembered_is_bounded(days, minutes):
    rng, life, largest = random.Random(1), Life(disk_outlook=None), 0
    for tick in range(days * 1440 // minutes):
        rss, free = rng.randrange(100 * GIB), rng.randrange(2 * GIB, 500 * GIB) + tick * MIB
        life.decide(minutes, rss_band=rss, disk_free_band=free)
        life.record()
        largest = max(largest, len(baseline.encode(life.state)))
    assert largest < 8 << 10


def test_a_clock_set_back_does_not_keep_a_band_for_ever():
    life = Memory()
    life.now += 100 * 86400
    life.through(3, 0, 3, 0)
    life.through(0, minutes=-100 * 1440)
    life.through(*[0] * 9, minutes=1440)
    assert life.range is None


def test_of_many_bands_the_ends_are_kept():
    life = Memory(100, 0, 100, *range(1, 60))
    assert life.range == ("0-512MiB", "51200-51712MiB")


def test_an_unstable_marker_is_not_told_of_its_ordinary_moves():
    life = Life()
    for free in (1.5, 6, 1.5, 6):
        life.decide(disk_free_band=int(free * GIB))
    assert life.told(disk_free_band=9 * GIB) == []
