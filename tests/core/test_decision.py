import subprocess
import sys

import pytest

from envhealth.core.state import MAX_STEPS
from tests.support.life import Life
from tests.support.readings import GIB, MIB

READINGS = {
    "<1GiB": 0,
    "1-2GiB": int(1.5 * GIB),
    "2-4GiB": 3 * GIB,
    "4-8GiB": 6 * GIB,
    "0-512MiB": 300 * MIB,
    "512-1024MiB": 700 * MIB,
    "1024-1536MiB": 1200 * MIB,
}


@pytest.mark.parametrize(
    ("values", "dev", "action", "keys"),
    [
        ({}, False, "quiet", []),
        ({"redis": "error", "hub_version": "2"}, False, "notified", ["hub_version", "redis"]),
        ({"postgres": "error"}, False, "held", ["postgres"]),
        ({"boot_started_at": "tuesday"}, False, "notified", ["boot_started_at"]),
        ({"boot_started_at": "tuesday"}, True, "quiet", []),
        ({"boot_started_at": "tuesday", "hub_version": "2"}, True, "notified", ["hub_version"]),
    ],
)
def test_the_action(values, dev, action, keys):
    life = Life()
    life.options["ignored"], calm = ["boot_started_at"] if dev else [], life.state.markers
    plan = life.decide(**values)
    assert (plan.action, [change.key for change in plan.news]) == (action, keys)
    assert plan.state.markers == calm | values


@pytest.mark.parametrize(
    ("key", "before", "after", "severity"),
    [
        ("redis", "connected", "error", "critical"),
        ("redis", "error", "connected", "info"),
        ("redis", "connected", "not_configured", "warning"),
        ("boot_started_at", "monday", "stopped", "critical"),
        ("boot_started_at", "stopped", "tuesday", "info"),
        ("disk_free_band", "1-2GiB", "<1GiB", "critical"),
        ("disk_free_band", "2-4GiB", "1-2GiB", "warning"),
        ("disk_free_band", "<1GiB", "1-2GiB", "info"),
        ("disk_free_band", "4-8GiB", "2-4GiB", "info"),
        ("rss_band", "512-1024MiB", "1024-1536MiB", "info"),
        ("rss_band", "512-1024MiB", "0-512MiB", "info"),
        ("mcp_connected", 3, 2, "warning"),
        ("mcp_connected", 2, 3, "info"),
    ],
)
def test_severity(key, before, after, severity):
    life = Life(**{key: READINGS.get(before, before)})
    assert life.told(**{key: READINGS.get(after, after)}) == [f"{after} {severity}"]


def test_a_retry_has_the_same_reference_and_a_recurrence_another():
    life = Life()
    start = life.state
    first = life.decide(redis="error").notice.source_ref
    life.decide(120, redis="connected")
    assert life.decide(120, redis="error").notice.source_ref != first
    life.state = start
    assert life.decide(redis="error").notice.source_ref == first
    assert first.startswith("env-health:redis:")


def test_a_flapping_marker_is_told_as_unstable_and_then_as_settled():
    life = Life()
    told = [life.told(redis=value) for value in ["error", "connected"] * 4 + ["error"]]
    assert told[:4] == [
        ["error critical"],
        ["connected info"],
        ["error critical"],
        ["connected warning unstable"],
    ]
    assert told[4:] == [[]] * 5
    assert life.told(hub_version="2") == ["2 info"]
    assert life.told(20) == []
    assert life.told(5) == ["error critical settled"]
    assert life.told(redis="connected") == ["connected info"]


def test_four_changes_over_more_than_an_hour_are_not_flapping():
    life = Life()
    assert [life.told(21, hub_version=v) for v in "2345"] == [[f"{v} info"] for v in "2345"]


def test_an_unstable_marker_speaks_again_only_to_be_more_severe():
    life = Life()
    for band in ["1-2GiB", "4-8GiB"] * 2:
        life.told(disk_free_band=READINGS[band])
    assert life.told(disk_free_band=READINGS["1-2GiB"]) == []
    assert life.told(disk_free_band=READINGS["<1GiB"]) == ["<1GiB critical unstable"]
    assert life.told(disk_free_band=READINGS["4-8GiB"]) == []
    assert life.told(disk_free_band=READINGS["<1GiB"]) == []


def test_a_clock_stepped_back_does_not_keep_a_marker_unstable():
    life = Life()
    for version in "2121":
        life.told(hub_version=version)
    assert life.told(-600) == []
    assert life.told(30) == ["1 info settled"]


def test_a_long_outage_is_held_in_bounded_space_and_keeps_its_worst_moment():
    life = Life()
    life.decide(postgres="error")
    for number in range(500):
        band = "<1GiB" if number == 100 else ("1-2GiB", "4-8GiB")[number % 2]
        assert life.decide(61, disk_free_band=READINGS[band]).action == "held"
    disk, postgres = life.decide(postgres="connected").notice.changes

    assert (len(disk.steps), disk.omitted, disk.severity) == (
        MAX_STEPS,
        500 - MAX_STEPS,
        "critical",
    )
    assert (disk.steps[0].before, disk.steps[-1].after) == ("4-8GiB", "4-8GiB")
    assert postgres.steps[-1].lasted == (500 * 61 + 5) * 60
    assert len(life.state.unrecorded) == 100


def test_the_core_does_not_import_django():
    code = "import sys, envhealth.core.decision; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
