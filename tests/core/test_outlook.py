"""The disk's outlook, on made-up traces in GiB, with a reading every five minutes."""

import random

import pytest
from msgspec.structs import replace

from envhealth.core.decision import begin, decide
from envhealth.core.state import Observed
from envhealth.markers.disks import readings
from tests.support.life import FAILS, Life
from tests.support.readings import GIB

HOUR, DAY = 12, 288


class Disk(Life):
    def __init__(self, free):
        super().__init__(disk_free_band=int(free * GIB), disk_outlook=None)
        self.noise = random.Random(1)

    def inputs(self):
        inputs = super().inputs()
        self.state, found = readings.observe(
            self.state, inputs.observations, self.markers, self.now
        )
        return replace(inputs, observations=inputs.observations | found)

    def outlooks(self, trace, minutes=5):
        """Each change of the outlook, with the free space at that time."""
        found = []
        for free in trace:
            reading = int(max(0, free + self.noise.gauss(0, 0.02)) * GIB)
            news = self.decide(minutes, disk_free_band=reading).news
            found += [(c.steps[0].after, free) for c in news if c.key == "disk_outlook"]
        return found


def fall(start, end, per_hour):
    return [start - n * per_hour / HOUR for n in range(round((start - end) / per_hour * HOUR) + 1)]


@pytest.mark.parametrize(
    ("free", "per_hour", "hours"), [(40, 1, (23, 25)), (100, 20, (4, 4.5)), (200, 120, (1.1, 1.3))]
)
def test_a_steady_fall_is_told_once_and_early(free, per_hour, hours):
    ((value, left),) = Disk(free).outlooks(fall(free, 0, per_hour) + [0] * DAY)
    assert value == "filling"
    assert hours[0] <= left / per_hour <= hours[1]


def test_the_condition_has_the_rate_and_the_time_left():
    disk = Disk(100)
    for free in fall(100, 80, 20)[1:]:
        disk.decide(disk_free_band=int(free * GIB) + 1)
    condition = disk.state.marker_state("disk_outlook").condition
    assert condition.level == "warning"
    assert condition.cause in {f"{rate} GiB an hour, full in about 4 h" for rate in (19.9, 20)}


@pytest.mark.parametrize("after", [50, 100], ids=["the fall stops", "space is freed"])
def test_the_end_is_told(after):
    disk = Disk(100)
    told = disk.outlooks(fall(100, 50, 20) + [after] * HOUR)
    assert [value for value, _ in told] == ["filling", "steady"]
    assert [push for push in disk.pushes if "GiB" not in push] == ["filling warning", "steady info"]


@pytest.mark.parametrize(
    "trace",
    [
        pytest.param([100] * HOUR + [20] * DAY, id="a resized disk"),
        pytest.param([100] * HOUR + [80, 60, 40] + [40] * DAY, id="one large copy"),
        pytest.param(fall(100, 70, 1), id="more than a day left"),
        pytest.param([3] * DAY, id="noise on a small disk"),
    ],
)
def test_no_false_forecast(trace):
    assert Disk(trace[0]).outlooks(trace) == []


@pytest.mark.parametrize("minutes", [600, -600], ids=["a gap or a step ahead", "a step back"])
def test_a_break_in_time_starts_the_samples_afresh(minutes):
    disk, trace = Disk(30), fall(30, 10, 20)
    assert disk.outlooks(trace[1:5]) + disk.outlooks(trace[5:6], minutes) == []
    assert disk.outlooks(trace[6:11]) == []
    assert [value for value, _ in disk.outlooks(trace[11:])] == ["filling"]


def test_ticks_in_quick_succession_do_not_pile_up():
    disk = Disk(100)
    disk.outlooks([100] * 100, minutes=1)
    assert len(disk.state.observed.disks["disk_outlook"].samples) == 26


def backup(low):
    return fall(28, low, 30) + [low] * HOUR + [28] * (DAY - 2 * HOUR)


def test_a_nightly_dip_is_one_false_alarm_and_a_deeper_one_is_told():
    disk = Disk(28)
    assert [value for value, _ in disk.outlooks(backup(8))] == ["filling", "steady"]
    assert disk.outlooks(backup(8) + backup(7) + backup(8)) == []
    assert disk.outlooks(fall(28, 3, 30))[0] == ("filling", 3)


def test_a_low_under_two_gib_is_not_remembered_as_usual():
    disk = Disk(28)
    first, second = (disk.outlooks(backup(0.5))[0] for _ in range(2))
    assert first == second == ("filling", 13)


def test_a_low_is_forgotten_after_eight_days():
    disk = Disk(28)
    disk.outlooks(backup(8))
    disk.outlooks([28] * 8, minutes=1440)
    assert disk.outlooks(backup(8))[0][0] == "filling"


def test_the_outlook_stands_while_the_disk_cannot_be_read():
    disk = Disk(100)
    disk.outlooks(fall(100, 50, 20))
    disk.decide(disk_free_band=FAILS)
    assert disk.state.markers["disk_outlook"] == "filling"


def test_a_short_fall_is_not_trusted_far_ahead():
    ((_, left),) = Disk(100).outlooks([100] * HOUR + fall(100, 70, 10))[:1]
    assert 88 <= left <= 90  # after about 65 minutes, an eighth of the nine hours that are left


def test_a_small_rise_is_no_recovery():
    disk = Disk(2.4)
    disk.outlooks([2.1, 2.95, 2.1, 2.95])
    assert disk.state.observed.disks["disk_outlook"].lows == ()


def test_freeing_some_space_does_not_end_a_fall_that_goes_on():
    disk = Disk(100)
    disk.outlooks(fall(100, 20, 40))
    disk.decide(60, disk_free_band=60 * GIB)
    assert disk.outlooks(fall(60, 20, 40)[1:]) == []


@pytest.mark.parametrize("how", [decide, begin], ids=["a gap", "a reset"])
def test_losing_the_samples_is_no_recovery(how):
    disk, trace = Disk(100), fall(100, 10, 20)
    disk.outlooks(trace[:20])
    disk.decide(40, how, disk_free_band=int(trace[28] * GIB))
    disk.outlooks(trace[29:])
    assert disk.pushes == ["filling warning"]


@pytest.mark.parametrize("per_hour", [0.3, 1])
@pytest.mark.parametrize("loss", ["40 minutes", "the samples"])
def test_filling_stands_through_a_gap_and_ends_when_the_fall_does(loss, per_hour):
    disk, trace = Disk(24 * per_hour), fall(24 * per_hour, 10 * per_hour, per_hour)
    assert [value for value, _ in disk.outlooks(trace[: 5 * HOUR])] == ["filling"]
    if loss == "the samples":
        disk.state = replace(disk.state, observed=Observed())
    else:
        disk.now += 40 * 60
    assert disk.outlooks(trace[5 * HOUR + 8 :]) == []
    assert [value for value, _ in disk.outlooks(trace[-1:] * 3 * HOUR)] == ["steady"]
