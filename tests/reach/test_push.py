import json
import logging
import sys

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import environment_status
from tests.support.readings import GIB, inbox, tick
from tests.support.webhook import SECRET, Webhook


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
def test_retries_end_once_the_trouble_is_over(sqlite, webhook, clock):
    tick()
    webhook.mood = "refuses"
    tick(mcp_connected=1)
    tick()
    clock.tick(6 * 3600 + 1)
    webhook.mood = "takes"
    tick()
    assert (webhook.messages, environment_status()["problems"]) == ([], [])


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
