"""When incidents open and close, and what their rows say."""

import json
import logging
import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command
from django.db import connections
from msgspec.structs import replace

from envhealth import api
from envhealth.core import incidents
from envhealth.core.state import Uptime
from envhealth.markers.processes import registration, system
from envhealth.models import Incident
from envhealth.store import baseline
from tests.hostapp.models import Line
from tests.support import backups
from tests.support.life import FAILS, Life
from tests.support.readings import GIB, MIB, inbox, tick, titles


@pytest.fixture
def later(clock):
    def later(minutes=5, **readings):
        clock.tick(minutes * 60)
        return tick(**readings)

    return later


def rows():
    """Oldest first, with times in minutes after the `clock` fixture's start."""
    start = datetime(2027, 1, 4, 4, tzinfo=UTC)

    def minutes(moment):
        return moment and (moment - start).total_seconds() // 60

    return [
        (row.key, row.level, row.value, minutes(row.started_at), minutes(row.ended_at))
        for row in reversed(api.list_incidents())
    ]


def test_an_incident_keeps_its_worst_level_and_value(database, later):
    for free in (6000, 1500, 500, 500, 500, 1500):
        later(15, disk_free_band=free * MIB)
    assert rows() == [("disk_free_band", "critical", "<1GiB", 30, None)]
    later()
    assert rows() == [("disk_free_band", "critical", "<1GiB", 30, 95)]


@pytest.mark.parametrize("first", [["connected"], ["error"]])
def test_a_flapping_server_makes_one_row(sqlite, later, first):
    for value in ["connected", *first, *["error", "connected"] * 6]:
        later(redis=value)
    began = 10 if first == ["error"] else 15
    assert rows() == [("redis", "critical", "error", began, None)]
    for _ in range(6):
        later(redis="connected")
    assert rows() == [("redis", "critical", "error", began, 70)]


def test_a_silence_hides_no_incident_and_an_ignored_marker_has_none(
    sqlite, later, configure, webhook
):
    configure(IGNORE=["redis"])
    later()
    with api.silence(60):
        later(disk_free_band=0, redis="error")
        later()
    later()
    assert (rows(), webhook.messages) == ([("disk_free_band", "critical", "<1GiB", 10, 15)], [])


def test_a_real_outage_of_postgres(postgres, webhook):
    tick()
    api.system_prompt("c")
    with postgres.stopped():
        tick()
        tick()
        assert "critical: PostgreSQL is unavailable" in api.notification_context("c").text
        assert "PostgreSQL is unavailable (since" in api.system_prompt("new")
        (during,) = api.environment_status()["incidents"]
    tick()
    api.mark_read(api.notification_context().ids)

    (row,) = api.list_incidents()
    assert (row.key, row.cause, during["ended_at"]) == ("postgres", during["cause"], None)
    assert (row.ended_at >= row.started_at, "OperationalError" in row.cause) == (True, True)
    assert webhook.types == ["failure", "success"]
    for text in (api.notification_context("c").text, api.system_prompt("new")):
        assert "PostgreSQL was unavailable " in text


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_probes_that_fail_with_postgres_belong_to_its_outage(postgres, add, configure, fault):
    add(*(api.Marker(key, key, Line.objects.using("postgres").count) for key in "abc"))
    tick()
    with getattr(postgres, fault)():
        configure(TIMEOUT=1)
        assert tick().markers["a"] == 0
    configure(TIMEOUT=None)
    tick()
    assert [change["key"] for row in inbox() for change in row.payload["changes"]] == ["postgres"]
    assert [row.key for row in api.list_incidents()] == ["postgres"]


@pytest.mark.parametrize(
    ("uptime", "cause"),
    [
        (Uptime("one", 34_000, 32_000), "the machine was asleep"),
        (Uptime("two", 100, 0), "the machine was off or rebooting"),
        (Uptime("one", 34_000, 0), ""),
        (Uptime("another machine", 900_000, 0), ""),
    ],
)
def test_a_long_pause_is_one_closed_incident_without_a_notice_or_a_push(
    sqlite, later, webhook, monkeypatch, uptime, cause
):
    monkeypatch.setattr(system, "uptime", lambda: Uptime("one", 1000, 0))
    later()
    later(15)
    monkeypatch.setattr(system, "uptime", lambda: uptime)
    assert [later(540).action, later().action] == ["quiet", "quiet"]
    assert rows() == [("envhealth.ticks", "warning", "paused", 20, 560)]
    assert (api.list_incidents()[0].cause, webhook.messages) == (cause, [])


@pytest.mark.parametrize("lost", ["an old HOME", "HOME", "HOME and Redis"])
def test_a_lost_store_does_not_look_like_a_pause(sqlite, later, home, request, lost):
    redis = request.getfixturevalue("redis") if "Redis" in lost else None
    later()
    restore = backups.of_home(home)
    for _ in range(5):
        later()
    restore() if "old" in lost else backups.wipe(home)
    if redis:
        redis.call("FLUSHALL")
    later()
    assert rows() == []


@pytest.mark.swallows("No space left on device")
def test_an_inbox_that_cannot_be_written_twice_is_a_critical_incident(postgres, webhook, later):
    later()
    postgres.sql(
        """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE 'No space left on device' USING ERRCODE = 'disk_full'; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON envhealth_notification
            EXECUTE FUNCTION full_disk()""",
        "habitat",
    )
    try:
        later(hub_version="2")
        assert (rows(), webhook.messages) == ([], [])
        assert later(hub_version="2").markers["postgres"] == "connected"
        assert api.environment_status()["critical"] == ["envhealth.inbox"]
    finally:
        postgres.sql("DROP FUNCTION full_disk CASCADE", "habitat")
    later(hub_version="2")

    assert rows() == [("envhealth.inbox", "critical", "error", 10, 20)]
    assert (webhook.types, titles()) == (["failure", "success"], ["Version changed to 2"])
    assert "No space left on device" in webhook.lines[0]


def test_the_largest_change_there_can_be_is_delivered(postgres, add):
    rng = random.Random(1)
    keys = [f"m{rng.randbytes(20).hex()}"[:40] for _ in range(50)]
    names = [f"p{rng.randbytes(14).hex()}" for _ in range(registration.MAX_NAMES)]
    add(*(api.Marker(key, key, int) for key in keys))
    for name in names:
        api.register_habitat(name)
    tick()
    result = tick(**dict.fromkeys([*keys, *(f"{name}.started_at" for name in names)], "stopped"))
    assert (result.action, len(inbox()[0].payload["changes"])) == ("notified", 70)


def test_the_count_covers_thirty_days_however_many_the_state_keeps(sqlite, clock):
    now = datetime.now(UTC)
    for days in [31, *[20] * 40]:
        at = now - timedelta(days=days)
        Incident.objects.create(key="redis", level="critical", started_at=at, ended_at=at)
    tick(redis="error")
    tick()
    assert "41 times in 30 days)" in api.system_prompt()


def test_a_row_that_was_edited_by_hand_does_not_corrupt_the_baseline(sqlite):
    Incident.objects.create(key="redis", value=["a", "list"], started_at=datetime.now(UTC))
    assert [tick().action for _ in range(2)] == ["baseline_init", "quiet"]
    assert api.environment_status()["problems"] == []


@pytest.mark.long
def test_a_year_of_ten_incidents_a_day_keeps_the_baseline_small():
    life, largest = Life(), 0
    for number in range(3650):
        key = ["redis", "disk_free_band", "postgres"][number % 3]
        well = life.readings[key]
        life.decide(72, **{key: 0 if "disk" in key else replace(FAILS, cause="错" * 200)})
        life.decide(72, **{key: well})
        life.record()
        largest = max(largest, len(baseline.encode(life.state)))
    assert len(life.state.incidents) == incidents.MAX_CLOSED
    assert largest < 32 << 10


def test_incidents_wait_for_the_database_beyond_the_usual_bound():
    life = Life()
    for _ in range(50):
        life.decide(61, disk_free_band=0)
        life.decide(61, disk_free_band=6 * GIB)
    assert len(life.state.incidents) == 50


def test_prune_deletes_old_closed_incidents_only(sqlite, later):
    later()
    later(redis="error", disk_free_band=0)
    later(disk_free_band=0)
    later(3 * 1440, disk_free_band=0)
    call_command("envhealth_prune", "--days=2", verbosity=0)
    later(disk_free_band=0)
    assert [row[0] for row in rows()] == ["disk_free_band", "envhealth.ticks"]


def test_each_change_is_one_log_record_at_its_severity(sqlite, caplog):
    tick()
    with caplog.at_level(logging.INFO, "envhealth.changes"):
        for _ in range(2):
            tick(hub_version="100%s", disk_free_band=0)
    assert caplog.record_tuples == [
        ("envhealth.changes", logging.CRITICAL, "Free disk: 4-8GiB → <1GiB (0 MiB left)"),
        ("envhealth.changes", logging.INFO, "Version: 1.0.0 → 100%s"),
    ]


def test_a_change_adds_nothing_to_the_cron_jobs_output(sqlite, site):
    api.run_tick({"mcp_connected": 3})
    connections.close_all()
    result = site.run("envhealth_tick", "--json", "-v0")
    assert "mcp_connected" in json.loads(result.stdout)["changed_keys"]
    assert result.stderr == ""
