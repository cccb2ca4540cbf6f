"""Levels, conditions, and what `unknown` does to them."""

import pytest

from envhealth.api import Bands, Marker
from envhealth.core.decision import begin
from tests.support.life import FAILS, Life
from tests.support.readings import GIB

QUEUE = Bands([100, 1000], ["short", "long", "endless"])
LOG = Bands([GIB], ["<1GiB", "≥1GiB"])
SPACE = Bands([GIB], ["<1GiB", "≥1GiB"], worse="lower")


def marker(bands=None, severity="info", **options):
    return Marker("m", "M", int, bands, severity, **options)


@pytest.mark.parametrize(
    ("declared", "value", "level"),
    [
        (marker(), "error", "critical"),
        (marker(), "stopped", "critical"),
        (marker(severity="critical"), "anything", "ok"),
        (marker(QUEUE, "critical"), "endless", "critical"),
        (marker(QUEUE, "warning"), "endless", "warning"),
        (marker(QUEUE, "critical"), "long", "ok"),
        (marker(QUEUE, "critical"), "unknown", "ok"),
        (marker(QUEUE), "endless", "ok"),
        (marker(QUEUE, lambda before, after: "critical"), "endless", "ok"),
        (marker(SPACE, "critical"), "<1GiB", "critical"),
        (marker(SPACE), "<1GiB", "ok"),
        (marker(level=lambda n: "warning" if n > 3 else "ok"), 4, "warning"),
        (marker(level=lambda n: "warning" if n > 3 else "ok"), "error", "critical"),
        (marker(level=lambda n: "critical"), "unknown", "ok"),
        (marker(level=lambda n: "fatal"), 4, "ok"),
        (marker(QUEUE, level={"long": "warning", "endless": "critical"}), "long", "warning"),
        (marker(SPACE, level={}), "<1GiB", "ok"),
        (marker(level={0: "warning"}), "error", "critical"),
    ],
)
def test_the_level_of_a_value(declared, value, level):
    assert declared.level_of(value) == level


def test_a_change_is_as_severe_as_a_worse_level_that_it_enters():
    life = Life(marker(level=lambda n: ["ok", "warning", "critical"][n // 10]), m=0)
    told = [life.told(61, m=n) for n in (10, 20, 21, 11, 1)]
    assert told == [["10 warning"], ["20 critical"], ["21 info"], ["11 info"], ["1 info"]]


def test_one_fault_after_another_is_as_severe_as_the_first():
    life = Life(marker(), m="stopped")
    assert life.told(m="error") == ["error critical"]


def test_reaching_a_best_band_that_is_labelled_like_a_full_disk_is_info():
    assert Life(marker(LOG, "critical"), m=2 * GIB).told(m=5) == ["<1GiB info"]


@pytest.mark.parametrize("gap", [FAILS, None], ids=["fails", "gives None"])
@pytest.mark.parametrize(
    ("key", "before", "after", "told"),
    [
        ("m", 5, 50_000, "endless critical"),
        ("mcp_connected", 3, 1, "1 warning"),
    ],
)
def test_a_value_after_unknown_is_judged_against_the_last_known(gap, key, before, after, told):
    life = Life(marker(QUEUE, "critical"), **{key: before})
    life.decide(1440)
    assert life.told(**{key: gap}) == ([] if (key, gap) == ("m", None) else ["unknown info"])
    assert life.told(**{key: after}) == life.pushes == [told]


def test_a_value_after_an_error_is_judged_against_the_last_known():
    life = Life(marker(severity="warning"), m=5)
    told = [life.told(61, m=reading) for reading in (FAILS, 5, FAILS, 50_000)]
    assert told == [["error critical"], ["5 info"], ["error critical"], ["50000 warning"]]


def test_a_condition_stands_while_its_marker_is_unknown():
    life = Life()
    life.decide(disk_free_band=0)
    began = life.now
    assert life.told(disk_free_band=FAILS) == ["unknown info"]
    assert life.conditions == {"disk_free_band": "<1GiB critical"}
    assert life.told(disk_free_band=GIB + 5) == ["<1GiB info"]  # within the margin
    assert life.state.marker_state("disk_free_band").condition.since == began
    assert life.pushes == ["<1GiB critical"]


def test_a_probe_that_fails_for_a_quarter_of_an_hour_is_a_warning():
    life = Life()
    told = [life.told(disk_free_band=FAILS) for _ in range(5)]
    assert told == [["unknown info"], [], [], ["unknown warning failing"], []]
    assert life.conditions == {"disk_free_band": "unknown warning"}
    life.decide(disk_free_band=6 * GIB)
    assert (life.conditions, life.pushes) == ({}, ["unknown warning", "4-8GiB info"])


def test_a_probe_that_gives_none_is_never_a_warning():
    life = Life(rss_band=None)
    assert (life.told(60), life.conditions) == ([], {})


def test_a_server_that_stays_down_is_told_once():
    life = Life()
    assert [life.told(10, redis=FAILS) for _ in range(4)] == [["error critical"], [], [], []]


def test_a_marker_that_joins_is_told_only_if_it_is_bad():
    certificate = marker(Bands([7], ["<7 days", "≥7 days"], worse="lower"), "critical")
    assert Life(certificate).told(m=90) == []
    life = Life(certificate)
    assert life.told(m=2) == ["<7 days critical"]
    life.decide(m=90)
    assert life.pushes == ["<7 days critical", "≥7 days info"]


def test_a_first_baseline_makes_no_notice_and_the_next_tick_pushes_what_still_stands():
    life = Life(redis="error", disk_free_band=int(1.5 * GIB))
    assert life.conditions == {"redis": "error critical", "disk_free_band": "1-2GiB warning"}
    assert (life.told(), life.pushes) == ([], ["1-2GiB warning", "error critical"])
    life = Life(redis="error")
    assert (life.told(redis="connected"), life.pushes) == (["connected info"], [])


def test_an_ignored_marker_is_saved_but_neither_told_nor_a_condition():
    life = Life()
    life.decide(postgres="error", hub_version="2")
    life.options["ignored"] = ["redis", "hub_version"]
    assert life.told(postgres="connected", redis="error") == ["error critical", "connected info"]
    assert (life.state.markers["redis"], life.conditions) == ("error", {})


@pytest.mark.parametrize("recovered", ["before the reset", "after the reset"])
def test_a_pushed_alarm_gets_its_recovery_through_a_reset(recovered):
    life = Life()
    life.decide(redis="error")
    life.decide(how=begin, redis="connected" if recovered == "before the reset" else "error")
    life.decide(redis="connected")
    life.decide()
    assert life.pushes == ["error critical", "connected info"]


def test_a_recovery_is_info_whatever_the_markers_severity():
    life = Life(
        marker(severity="warning", level=lambda v: "warning" if v == "bad" else "ok"), m="bad"
    )
    assert life.told(m="good") == ["good info"]


def test_a_condition_that_gets_worse_begins_anew():
    life = Life(disk_free_band=int(1.5 * GIB))
    life.decide(disk_free_band=0)
    assert life.state.marker_state("disk_free_band").condition.since == life.now


def test_a_clock_set_back_does_not_put_off_the_warning_of_a_failing_probe():
    life = Life(disk_free_band=FAILS)
    assert [life.told(minutes) for minutes in (-600, 15)] == [[], ["unknown warning failing"]]


def test_going_blind_does_not_end_the_trouble():
    life = Life(disk_free_band=0)
    (change,) = life.decide(disk_free_band=FAILS).news
    assert change.steps[0].lasted is None
    assert life.state.marker_state("disk_free_band").condition.last_known


def test_no_success_is_pushed_of_a_marker_that_cannot_be_read():
    life = Life(marker(severity="critical", fallback="down"), m="up")
    for reading in (FAILS, FAILS, "up"):
        life.decide(m=reading)
    assert [push.split()[1] for push in life.pushes] == ["critical"]


def test_one_gap_in_the_readings_is_one_change_and_many_are_flapping():
    life = Life(mcp_connected=None)
    told = [life.told(mcp_connected=n) for n in (3, 4, None, 4, None, 4, None)]
    assert ["unstable" in step for (step,) in told] == [False] * 6 + [True]


def test_under_dev_a_stop_is_no_trouble():
    life = Life()
    life.options["ignored"] = ["boot_started_at"]
    assert life.told(boot_started_at="stopped") == []
    assert (life.conditions, life.state.incidents) == ({}, ())


def test_ignoring_a_marker_is_no_recovery_and_ceasing_to_ignore_it_tells_its_trouble():
    life = Life()
    for free in (3, 6, 3, 0):
        life.decide(disk_free_band=free * GIB)
    life.options["ignored"] = ["disk_free_band"]
    assert [life.told(), life.told(), life.pushes] == [[], [], ["<1GiB critical"]]
    life.options["ignored"] = []
    assert [life.told(), life.told()] == [["<1GiB critical"], []]


def test_a_held_change_of_an_unstable_marker_ends_in_the_present():
    life = Life(postgres="not_configured")
    for value in ("connected", "error", "connected", "error"):
        life.decide(postgres=value)
    assert life.told(postgres="connected") == ["error critical unstable", "connected info unstable"]


def test_a_move_within_one_level_is_not_pushed():
    bands = Bands([1, 2, 3], ["a", "b", "c", "d"])
    life = Life(marker(bands, level=lambda band: "ok" if band == "a" else "warning"), m=0)
    for reading in (1, 3, 2):
        life.decide(m=reading)
    assert life.pushes == ["b warning"]
