"""What version 0.3 stored opens whole.

Its sample has an outage, a restart, a hung job with a Chinese cause, and a disk that was filling.
A full disk, two missing MCP servers and a failing provider are open and have been pushed. A silence
holds a new version, and a conversation is frozen.
"""

import json

import pytest

from envhealth import api
from envhealth.infra.push_targets import Target
from envhealth.models import Incident
from tests.support.readings import GIB, inbox, tick, titles
from tests.support.releases import RELEASED

CONVERSATION = json.loads((RELEASED / "61e3889/conversation.json").read_text())
STARTED = "2027-01-04T12:30:00+08:00"


@pytest.fixture(
    autouse=True, params=[["redis", "home"], ["home"], []], ids=["all", "home", "database"]
)
def upgraded(request, upgrade, clock, webhook, monkeypatch):
    monkeypatch.setattr(Target, "digest", "5a5a5a5a")
    upgrade("61e3889", request.param)
    clock.move_to("2027-01-04T06:08Z")


def tick_as_it_was(**readings):
    as_it_was = {"hub_version": "2", "boot_started_at": STARTED, "disk_free_band": GIB // 2}
    return tick(**as_it_was | {"mcp_connected": 1} | readings)


def test_an_open_alarm_is_not_pushed_again_and_gets_its_recovery(webhook):
    tick_as_it_was()
    assert webhook.messages == []
    tick_as_it_was(disk_free_band=50 * GIB, mcp_connected=3)
    assert "All MCP servers are connected again" in webhook.titles[0]
    assert "Free disk: <1GiB → ≥8GiB (50 GiB left; the incident lasted 8 min)" in webhook.lines


def test_a_held_change_is_reported_when_its_silence_ends():
    api.end_silence()
    tick_as_it_was()
    assert "Version changed to 2" in titles()[-1]


def test_a_frozen_conversation_keeps_its_prompt_and_gets_one_block_again():
    assert api.system_prompt("main") == CONVERSATION["prompt"]
    history = [*CONVERSATION["history"], {"role": "user", "content": "Hi"}]
    history = api.notification_context("main").attach(history)
    assert "(since 14:00): github, mail missing." in history[-1]["content"]
    assert "full in about 1 min" in history[-1]["content"]
    history = api.notification_context("main").attach([*history, {"role": "user", "content": "Hi"}])
    assert history[-1]["content"] == "Hi"


def test_causes_keep_only_what_stays_true():
    ended = Incident.objects.exclude(ended_at=None).exclude(cause="").order_by("started_at")
    causes = ["2027-01-04 12:35 开始的那次运行耗时过长", "36 GiB an hour; on /home/me/.anima"]
    assert [row.cause for row in ended] == causes
    prompt = api.system_prompt("new")
    assert [cause for cause in causes if f": {cause}." not in prompt] == []
    assert "The habitat was down on 2027-01-04 from about 12:25 to 12:30 (5 min)." in prompt


def test_an_incident_still_leads_to_its_notices(admin_client):
    outage = Incident.objects.get(value="stopped")
    page = admin_client.get(f"/admin/envhealth/incident/{outage.pk}/change/").text
    linked = [row.title for row in inbox("user") if f"/notification/{row.pk}/change/" in page]
    assert linked == ["The habitat has stopped", "The habitat is back after 5 min"]


def test_a_failing_provider_ends_at_its_last_failure(clock):
    clock.tick(9 * 3600)
    api.track("model").record(None)
    tick_as_it_was()
    (row,) = api.list_incidents("model.status")
    assert row.ended_at == row.started_at
