"""The probes, built in and custom."""

import os
import shutil
import socket
import threading

import pytest

from envhealth.api import Bands, Marker, builtin_marker, environment_status, run_tick
from envhealth.markers.disks.markers import FREE
from tests.support.readings import inbox, tick
from tests.support.servers import PASSWORD


def test_the_markers_are_really_measured(postgres, redis, configure, settings, tmp_path):
    configure(VERSION="7.1", TIME_ZONE="Europe/Berlin")
    settings.TIME_ZONE = "Asia/Kolkata"
    markers = run_tick().markers
    assert markers.pop("boot_started_at").endswith(("+01:00", "+02:00"))
    assert markers.pop("os").endswith(f" {os.uname().release}")
    assert markers.pop("memory_limit_band") in builtin_marker("memory_limit_band").bands
    assert markers == {
        "disk_outlook": "steady",
        "open_files_band": "unknown",
        "home_storage": "ok",
        "restarts": "normal",
        "hostname": socket.gethostname(),
        "timezone": "Europe/Berlin (local UTC+05:30)",
        "hub_version": "7.1",
        "postgres": "connected",
        "redis": "connected",
        "rss_band": "unknown",
        "mcp_connected": 0,
        "mcp_servers": 0,
        "disk_free_band": FREE.bands.band(shutil.disk_usage(tmp_path).free),
    }


def test_a_custom_marker_joins_quietly_is_told_and_leaves_quietly(sqlite, add, clock):
    depth = [5]
    bands = Bands([100], ["short", "long"], margin=10)
    tick()
    add(Marker("queue", "Job queue", lambda: depth[0], bands, "warning"))
    actions = []
    for depth[0] in (5, 100, 95, 90):
        actions.append(tick().action)
    add()

    assert actions == ["quiet", "notified", "quiet", "notified"]
    assert [(row.severity, row.body) for row in inbox()] == [
        ("warning", "Job queue: short → long (100)"),
        ("info", "Job queue: long → short (90; the incident lasted under a minute)"),
    ]
    result = tick()
    assert (result.action, "queue" in result.markers) == ("quiet", False)


@pytest.mark.swallows("no amqp")
def test_a_failing_probe_reads_error_and_its_cause_has_no_password(postgres, add, caplog):
    def probe():
        raise RuntimeError(f"no amqp://me:hunter2@broker, nor {PASSWORD}, nor password=swordfish")

    add(Marker("plain", "Plain", probe), Marker("banded", "Banded", probe, FREE.bands))
    markers = tick().markers

    assert (markers["plain"], markers["banded"]) == ("error", "unknown")
    cause = "Cannot read plain: RuntimeError: no amqp://***@broker, nor ***, nor password=***"
    assert cause in environment_status()["problems"]
    assert cause in caplog.messages


@pytest.mark.parametrize("reading", [float("nan"), 10**400, {"a": 1}, "x" * 501])
@pytest.mark.swallows("the reading")
def test_a_reading_that_cannot_be_stored_is_an_error(sqlite, add, reading):
    add(Marker("odd", "Odd", lambda: reading))
    assert tick().markers["odd"] == "error"


def test_text_that_postgres_rejects_is_still_told(postgres):
    tick()
    assert tick(hostname="a\0b\udc80\nc").action == "notified"
    assert inbox()[0].body == "Host: habitat-1 → a\ufffdb\ufffd c"


def test_probes_run_side_by_side(sqlite, add):
    meeting = threading.Barrier(3, timeout=30)
    add(*(Marker(key, key, meeting.wait) for key in "abc"))
    markers = tick().markers
    assert {markers[key] for key in "abc"} == {0, 1, 2}


@pytest.mark.swallows("OverrunError")
def test_a_probe_that_hangs_for_good_is_started_once(sqlite, add, configure):
    release, calls = threading.Event(), []
    configure(TIMEOUT=0.3)
    add(Marker("stuck", "Stuck", lambda: calls.append(1) or release.wait()))
    try:
        assert [tick().markers["stuck"] for _ in range(3)] == ["error"] * 3
        assert calls == [1]
    finally:
        release.set()


def test_a_severity_rule_that_raises_does_not_cost_the_notice(sqlite, add):
    add(
        Marker(
            "n", "N", int, severity=lambda before, after: "info" if after > before else "critical"
        )
    )
    tick()
    assert tick(n="text").action == "notified"


@pytest.mark.parametrize(
    "arguments",
    [("a,b", "", int), ("a", "", 5), ("a", "", int, [1, 2]), ("a", "", int, None, "fatal")],
)
def test_a_marker_that_makes_no_sense_is_refused(arguments):
    with pytest.raises(ValueError, match="Marker"):
        Marker(*arguments)
