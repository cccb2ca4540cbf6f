"""What earlier releases stored opens whole. The samples in released/ were written by them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection

from envhealth import api
from envhealth.models import Baseline
from tests.support.readings import GIB, STEADY, inbox, tick, tick_probing, titles

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "env-health-baseline.json"


def test_a_released_database_and_baseline_tell_what_was_held_and_nothing_else(sqlite, file, clock):
    """The sample has a pending notice, a held change, an unstable marker and a frozen prompt."""
    call_command("migrate", "envhealth", "0001", verbosity=0)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
        database.executescript((RELEASED / "rows.sql").read_text())
    call_command("migrate", verbosity=0)
    file.write_bytes((RELEASED / "baseline.json").read_bytes())
    clock.move_to("2027-01-04T04:40Z")
    earlier = titles()
    conditions = [(c["key"], c["level"]) for c in api.environment_status()["conditions"]]
    assert conditions == [("postgres", "critical"), ("disk_free_band", "warning")]

    present = {"postgres": "connected", "hub_version": "2", "disk_free_band": int(1.5 * GIB)}
    assert [tick(**present).action for _ in range(2)] == ["notified", "quiet"]

    assert len(earlier) == 5
    assert titles() == [*earlier, "PostgreSQL is back after 5 min. Version changed to 2"]
    assert api.environment_status()["unstable"] == ["mcp_connected"]
    assert list(Baseline.objects.order_by("id").values_list("revision", flat=True)) == [
        *range(1, 10)
    ]
    assert "- Version: 1.0.0\n" in api.system_prompt("c")
    assert not api.record_message("c", "user", message_id=1)


def test_a_released_baselines_waiting_pushes_are_sent(sqlite, file, clock, webhook):
    sample = (RELEASED / "baseline-with-pushes.json").read_bytes()
    file.write_bytes(sample)
    clock.move_to("2027-01-04T04:45Z")
    assert tick(postgres="connected", mcp_connected=3, hub_version="2").action == "notified"
    assert titles() == ["PostgreSQL is back after 15 min. Version changed to 2"]
    assert inbox()[0].payload["markers"]["hostname"] == STEADY["hostname"]
    assert [line.partition(" (")[0] for line in webhook.lines] == [
        "MCP connections: 2 → 3",
        "PostgreSQL: error → connected",
    ]


@pytest.mark.parametrize("first_tick_has_targets", [True, False])
def test_version_01s_alarm_gets_its_recovery_and_its_waiting_push_and_silence_go_on(
    sqlite, home, clock, webhook, configure, first_tick_has_targets
):
    """Redis's alarm was pushed, the full disk's was refused, and `hub_version` is silenced."""
    call_command("migrate", "envhealth", "0004", verbosity=0)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
        database.executescript((RELEASED / "0.1/rows.sql").read_text())
    call_command("migrate", verbosity=0)
    shutil.copytree(RELEASED / "0.1", home)
    clock.move_to("2027-01-04T04:20Z")
    earlier = titles()
    readings = {"postgres": "connected", "hub_version": "2", "disk_free_band": 700 << 20}

    configure(NOTIFY_URLS=[webhook.url] * first_tick_has_targets)
    tick(**readings, redis="error")
    configure(NOTIFY_URLS=[webhook.url])
    tick(**readings, redis="error")
    assert (len(earlier), titles()) == (2, earlier)
    tick(**readings, redis="connected")

    assert [line.partition(" (")[0] for line in webhook.lines if "→" in line] == [
        "Free disk: 4-8GiB → <1GiB",
        "Redis: error → connected",
    ]
    assert [(row.key, f"{row.started_at:%H:%M}") for row in api.list_incidents()] == [
        ("disk_free_band", "04:10"),
        ("redis", "04:05"),
    ]
    assert api.environment_status()["silences"][-1]["reason"] == "deploy"
    assert "- Redis: error\n" in api.system_prompt("c")
    assert "Redis was unavailable from" in api.notification_context("c").text


@pytest.mark.parametrize("is_small", [False, True])
def test_an_upgrade_on_a_healthy_machine_makes_no_notice(sqlite, home, clock, mount, is_small):
    """The state is the sample's, but healthy. On a small volume, 0.1 saw a full disk."""
    stored = json.loads((RELEASED / "0.1/env-health-baseline.json").read_bytes())
    free = {"redis": "connected", "disk_free_band": "<1GiB" if is_small else "4-8GiB"}
    stored |= {"markers": stored["markers"] | free, "held": [], "alarms": {}, "outbox": []}
    stored |= {"tracks": {"os": {}}, "flaps": {}, "last_told": None}
    mount(home, "size=100m") if is_small else home.mkdir()
    (home / "env-health-baseline.json").write_text(json.dumps(stored))
    clock.move_to("2027-01-04T04:20Z")
    servers = {"postgres": "connected", "redis": "connected"}
    result = tick_probing(*["disk_free_band"] * is_small, **servers, hub_version="2")
    assert (result.action, result.markers["restarts"], api.list_incidents()) == (
        "quiet",
        "normal",
        [],
    )
