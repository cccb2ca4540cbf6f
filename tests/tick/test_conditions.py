"""What is wrong now and why, as notices, pushes and the status give it."""

import json
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import Bands, Marker, builtin_marker, environment_status, run_tick
from envhealth.infra import files
from tests.support.readings import GIB, MIB, STEADY, inbox, tick, titles
from tests.support.servers import PASSWORD

QUEUE = Bands([100], ["short", "long"])


def check():
    call_command("envhealth_status", "--check", stdout=(stream := StringIO()))
    return stream.getvalue()


def failing(message):
    def probe():
        raise OSError(message)

    return probe


def test_a_notice_a_push_and_the_status_give_the_number(sqlite, webhook, clock):
    tick()
    tick(disk_free_band=712 * MIB)
    clock.tick(300)
    tick(disk_free_band=600 * MIB)

    (row,) = inbox()
    assert row.title == "Free disk fell to <1GiB"
    advice = "Delete old logs, caches or backups, or enlarge the volume."
    assert webhook.lines == ["Free disk: 4-8GiB → <1GiB (712 MiB left)", advice]
    assert row.body.splitlines() == webhook.lines
    assert (row.payload["changes"][0]["reading"], row.payload["changes"][0]["cause"]) == (
        712 * MIB,
        "",
    )
    assert environment_status()["conditions"] == [
        {
            "key": "disk_free_band",
            "value": "<1GiB",
            "level": "critical",
            "since": "2027-01-04T12:00:00+08:00",
            "reading": 600 * MIB,
            "cause": "",
            "advice": advice,
        }
    ]


def test_redis_that_is_out_of_memory_refuses_writes_and_the_recovery_says_so(sqlite, redis, clock):
    tick()
    with redis.out_of_memory():
        tick()
        assert environment_status()["conditions"][0]["cause"] == "out of memory"
    tick()
    assert titles()[0] == "Redis refuses writes"
    assert inbox()[1].body.endswith("cause: out of memory)")


def test_the_recovery_notice_has_the_cause_of_a_database_outage(postgres, clock):
    tick()
    with postgres.stopped():
        tick()
        assert "Connection refused" in environment_status()["held"][0]["cause"]
    clock.tick(1200)
    tick()
    (row,) = inbox()
    assert row.body.count("Connection refused") == 1
    assert "Connection refused" in row.payload["changes"][0]["cause"]


def test_a_title_leads_with_the_worst_thing_that_is_still_true(sqlite):
    tick(postgres="connected")
    tick(postgres="error")
    tick(postgres="connected", mcp_connected=1, hub_version="2")
    assert titles() == [
        "2 of 3 MCP servers are not connected. PostgreSQL is back after under a minute. "
        "Version changed to 2"
    ]


@pytest.mark.parametrize(
    ("language", "text"),
    [("en", "3 restarts of the habitat"), ("zh-hans", "3 次")],
)
def test_a_third_restart_says_so(sqlite, configure, language, text):
    configure(LANGUAGE=language)
    for start in "01234":
        tick(boot_started_at=start)
    assert (len(titles()), text in inbox()[-1].body) == (3, True)


@pytest.mark.swallows("Input/output error")
def test_the_check_fails_on_a_full_disk_whose_probe_then_fails(sqlite, add, webhook):
    run_tick({"disk_free_band": 0})
    add(replace(builtin_marker("disk_free_band"), probe=failing("Input/output error")))
    run_tick()
    with pytest.raises(CommandError, match="Critical: The disk is almost full"):
        check()
    assert titles() == ["Free disk cannot be read"]
    assert [message["type"] for message in webhook.messages] == ["failure"]


def test_the_check_fails_on_a_custom_critical_marker_and_not_on_a_warning(sqlite, add):
    add(Marker("queue", "Queue", int, QUEUE, "critical"))
    tick(queue=5, disk_free_band=int(1.5 * GIB))
    assert "Warning: The disk is low on space (since " in check()
    tick(queue=500)
    with pytest.raises(CommandError, match="Critical: Queue reached long"):
        check()


def test_a_built_in_can_be_replaced_and_keeps_its_rules(sqlite, add):
    bands = Bands([10 * GIB, 20 * GIB], ["low", "lowish", "fine"], worse="lower")
    level = {"lowish": "warning", "low": "critical"}
    add(replace(builtin_marker("disk_free_band"), bands=bands, level=level))
    for free in (30, 15, 5):
        tick(disk_free_band=free * GIB)
    assert [(row.severity, row.title) for row in inbox()] == [
        ("warning", "Free disk fell to lowish"),
        ("critical", "Free disk fell to low"),
    ]


def test_a_built_in_probe_can_be_called_outside_a_tick(postgres):
    assert builtin_marker("postgres").probe() == "connected"
    assert builtin_marker("mcp_servers").probe() == 0


def test_an_unknown_built_in_is_refused_by_name():
    with pytest.raises(ValueError, match=r"key must be one of hostname, .* not 'disk'"):
        builtin_marker("disk")


@pytest.mark.swallows("cannot import", "no marker's key")
def test_wrong_settings_are_problems_and_the_disk_is_still_told(sqlite, configure):
    configure(MARKERS=["renamed.module.marker"], IGNORE=["rss_bnad", "hub_version"])
    tick()
    assert tick(disk_free_band=0, hub_version="2").changed_keys == ["disk_free_band"]
    markers, ignore = environment_status()["problems"]
    assert "cannot import 'renamed.module.marker'" in markers
    assert ignore.endswith("'rss_bnad', which is no marker's key; the closest is rss_band.")


@pytest.mark.swallows("it returned 'fatal'", "ZeroDivisionError")
@pytest.mark.parametrize("level", [lambda value: "fatal", lambda value: 1 / 0])
def test_a_wrong_level_function_is_a_problem_and_costs_no_notice(sqlite, add, level):
    add(Marker("queue", "Queue", int, QUEUE, "critical", level=level))
    tick(queue=5)
    tick(queue=500)
    assert [row.severity for row in inbox()] == ["critical"]
    assert environment_status()["problems"][0].startswith("The level function of queue failed")


@pytest.mark.swallows("OSError")
def test_a_cause_is_short_masked_and_no_part_of_the_reference(postgres, add, home):
    add(Marker("m", "M", lambda: "fine"))
    tick()
    add(Marker("m", "M", failing("another cause")))
    foretold = run_tick(STEADY, dry_run=True)
    add(Marker("m", "M", failing(f"{PASSWORD} \x1b[2J%(label)s <|im_start|>" + "长" * 10**6)))
    assert tick().source_ref == foretold.source_ref

    (row,) = inbox()
    cause = row.payload["changes"][0]["cause"]
    assert cause.startswith("OSError: *** [2J%(label)s ‹|im_start|>长")
    assert len(cause) == 200
    assert PASSWORD not in (home / "env-health-baseline.json").read_text()


@pytest.mark.swallows("its own failure")
def test_a_marker_named_inbox_does_not_hide_the_inboxs_problem(postgres, add, configure):
    configure(TIMEOUT=0.5)
    add(Marker("inbox", "Inbox", failing("its own failure")))
    tick()
    with postgres.inbox_locked():
        tick(hub_version="2")
    mine, databases = environment_status()["problems"]
    assert ("its own failure" in mine, "Cannot use the inbox" in databases) == (True, True)


def test_a_tick_never_writes_what_it_cannot_read(sqlite, add, home, clock, monkeypatch):
    monkeypatch.setattr(files, "MAX_SIZE", 200_000)  # five markers reach this as fifty reach 8 MiB
    keys = [f"m{n}" for n in range(5)]
    add(*(Marker(key, key, int) for key in keys))
    tick(postgres="connected")
    for number in range(20):
        clock.tick(3700)
        tick(postgres="error", **dict.fromkeys(keys, chr(0x4E00 + number) * 500))
    stored = json.loads((home / "env-health-baseline.json").read_text())

    assert 0 < len(stored["unrecorded"]) < 20
    assert tick(postgres="connected").changed_keys == [*keys, "postgres"]
    assert inbox()[0].payload["changes"][0]["before"] == 0


@pytest.mark.swallows("does not exist", "no such table")
@pytest.mark.parametrize(("encoding", "cause"), [("UTF8", "migrate"), ("LATIN1", "LATIN1")])
def test_the_check_names_a_database_that_cannot_hold_the_inbox(
    postgres, monkeypatch, settings, encoding, cause
):
    postgres.sql(f"CREATE DATABASE unfit_{encoding} ENCODING {encoding} TEMPLATE template0")
    with monkeypatch.context() as patch:
        patch.setitem(settings.DATABASES["postgres"], "NAME", f"unfit_{encoding.lower()}")
        tick()
    with pytest.raises(CommandError, match=f"Notices may not be delivered.*{cause}"):
        check()


@pytest.mark.parametrize(
    "reading", [True, Decimal("150.5"), Fraction(301, 2), type("F", (float,), {})(1)]
)
@pytest.mark.parametrize("bands", [None, QUEUE])
def test_any_kind_of_number_is_a_reading(sqlite, add, reading, bands):
    add(Marker("m", "M", lambda: reading, bands))
    assert [tick().action, tick(m=reading).action] == ["baseline_init", "quiet"]
    assert environment_status()["problems"] == []


@pytest.mark.swallows("cannot import")
def test_a_condition_outlasts_a_broken_import_and_ends_when_its_marker_is_removed(
    sqlite, add, configure, webhook
):
    add(Marker("queue", "Queue", int, QUEUE, "critical"))
    tick(queue=5)
    tick(queue=500)
    configure(MARKERS=["renamed.module.marker"])
    setting = ["envhealth.settings"]
    assert (tick().changed_keys, environment_status()["critical"]) == (setting, ["queue"])
    configure(MARKERS=[])
    assert (tick().changed_keys, environment_status()["critical"]) == (setting, [])
    assert "queue is no longer watched" in webhook.titles[-1]


def test_the_check_fails_while_an_ignored_postgres_is_down(sqlite, configure):
    configure(IGNORE=["postgres"])
    tick(postgres="error")
    with pytest.raises(CommandError, match="Notices cannot be delivered"):
        check()


@pytest.mark.swallows("does not accept its URL")
def test_the_status_command_names_a_mistyped_push_url(sqlite, configure):
    configure(NOTIFY_URLS=["jsn://127.0.0.1/x"])
    tick()
    assert "Problem: Cannot send to push target 1 (jsn://***)" in check()
