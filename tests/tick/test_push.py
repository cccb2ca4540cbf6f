import json
import logging
import sys

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import environment_status, run_tick
from tests.support.readings import GIB, inbox, tick
from tests.support.webhook import SECRET, Webhook


@pytest.mark.long
def test_a_database_outage_is_pushed_once_and_so_is_its_end(postgres, webhook, site):
    site.env["ENVHEALTH_INSTANCE"] = "east"
    site.tick()
    with postgres.stopped():
        assert [site.tick()["action"] for _ in range(2)] == ["held", "held"]
        assert webhook.titles == ["[east] PostgreSQL is unreachable"]
    assert [site.tick()["action"] for _ in range(2)] == ["notified", "quiet"]
    assert [message["type"] for message in webhook.messages] == ["failure", "success"]
    alarm, recovery = (message["message"] for message in webhook.messages)
    assert alarm.startswith("PostgreSQL: connected → error (OperationalError")
    assert recovery.startswith("PostgreSQL: error → connected (after under a minute; the cause")


def test_only_problems_and_their_recoveries_are_pushed(sqlite, webhook, clock):
    for free in (6, 3, 0.5, 1.5, 3, 6):
        clock.tick(3600)
        tick(disk_free_band=int(free * GIB), hub_version=str(free))
    assert webhook.titles == [
        "[habitat-1] Free disk fell to <1GiB (512 MiB left)",
        "[habitat-1] Free disk rose to 1-2GiB (1.5 GiB left)",
        "[habitat-1] Free disk rose to 2-4GiB (3 GiB left)",
    ]


def test_flap_damping_applies(sqlite, webhook, clock):
    for value in ["connected", "error"] * 6 + ["connected"] * 8:
        clock.tick(300)
        tick(redis=value)
    assert len(webhook.titles) == 5
    assert webhook.titles[3:] == [
        "[habitat-1] Redis is unstable",
        "[habitat-1] Redis has settled at connected",
    ]


@pytest.mark.parametrize("mood", ["refuses", "hangs"])
@pytest.mark.swallows("it refused", "OverrunError")
def test_a_failing_target_is_retried_alone_and_stops_nothing(
    sqlite, webhook, configure, caplog, home, mood
):
    caplog.set_level(logging.DEBUG)
    with Webhook() as failing:
        configure(NOTIFY_URLS=[failing.url, webhook.url], TIMEOUT=1)
        call_command("envhealth_test_push", verbosity=0)
        failing.mood = mood
        tick()
        result = tick(mcp_connected=1)
        assert (result.action, result.unsaved, len(inbox())) == ("notified", "", 1)
        assert "push target 1 (json://***)" in environment_status()["problems"][0]
        stored = (home / "env-health-baseline.json").read_text()
        failing.mood = "takes"
        failing.closing.set()
        tick()
        tick()
        assert failing.titles == webhook.titles
    assert [title.partition("] ")[2] for title in webhook.titles] == [
        "Test message",
        "MCP connections fell to 1",
        "MCP connections rose to 3",
    ]
    assert SECRET not in caplog.text + stored + json.dumps(environment_status())


@pytest.mark.swallows("it refused")
def test_after_six_hours_only_the_last_word_is_retried(sqlite, webhook, clock):
    tick()
    webhook.mood = "refuses"
    tick(mcp_connected=1)
    tick()
    clock.tick(6 * 3600 + 1)
    webhook.mood = "takes"
    tick()
    assert webhook.titles == ["[habitat-1] MCP connections rose to 3"]
    assert environment_status()["problems"] == []


@pytest.mark.swallows("it refused")
def test_the_test_command_names_what_fails(webhook, configure):
    webhook.mood = "refuses"
    with pytest.raises(CommandError, match=r"push target 1 \(json://\*\*\*\): it refused"):
        call_command("envhealth_test_push")
    configure(NOTIFY_URLS=[])
    with pytest.raises(CommandError, match="set NOTIFY_URLS"):
        call_command("envhealth_test_push")


@pytest.mark.swallows("needs the push extra")
def test_without_the_extra_the_inbox_works_and_the_log_names_the_command(
    sqlite, webhook, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "apprise", None)
    tick()
    assert tick(mcp_connected=1).action == "notified"
    assert "pip install 'envhealth[push]'" in caplog.text


@pytest.mark.swallows("it refused")
def test_an_alarm_that_still_holds_is_sent_after_a_long_absence(sqlite, webhook, clock):
    tick()
    webhook.mood = "refuses"
    tick(disk_free_band=0)
    for number in range(24):  # enough other pushes to crowd it out
        clock.tick(21 * 60)
        tick(disk_free_band=0, mcp_connected=2 + number % 2)
    webhook.mood = "takes"
    tick(disk_free_band=0)
    assert webhook.titles[0] == "[habitat-1] Free disk fell to <1GiB (0 MiB left)"
    assert len(webhook.titles) == 1 + 18  # and those of the last six hours


@pytest.fixture
def two_topics(webhook, configure):
    """An ntfy server, on which the topic `closed` answers 403."""
    configure(NOTIFY_URLS=[f"ntfy://127.0.0.1:{webhook.server_port}/open/closed?mode=private"])
    return webhook


@pytest.mark.swallows("one of its recipients")
def test_a_refused_recipient_blocks_nothing_and_is_retried_ever_more_rarely(
    sqlite, two_topics, clock
):
    tick()
    heard = []
    for minute in range(0, 125, 5):
        tick(disk_free_band=0 if minute < 110 else 6 * GIB, mcp_connected=3 if minute < 40 else 1)
        heard += [(minute, title.split()[1]) for title in two_topics.titles[len(heard) :]]
        clock.tick(300)
    disk, mcp = ([minute for minute, word in heard if word == name] for name in ("Free", "MCP"))
    assert (disk, mcp) == ([0, 5, 25, 90, 110, 115], [40, 45, 65])
    assert two_topics.titles[-1] == "[habitat-1] Free disk rose to 4-8GiB (6 GiB left)"

    for _ in range(2):  # the recovery's last repeat, and then no more
        two_topics.messages.clear()
        clock.tick(6 * 3600)
        tick(mcp_connected=1)
    assert two_topics.titles == ["[habitat-1] MCP connections fell to 1"]


def test_a_body_is_cut_to_the_services_limit(sqlite, webhook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 20)
    tick()
    tick(disk_free_band=0)
    assert webhook.messages[0]["message"] == "Free disk: 4-8GiB →"


def test_a_reset_does_not_lose_the_recovery(sqlite, redis, webhook):
    run_tick()
    with redis.stopped():
        run_tick()
    call_command("envhealth_tick", "--reset", verbosity=0)
    assert [title.partition("] ")[2] for title in webhook.titles] == [
        "Redis is unreachable",
        "Redis is connected",
    ]
