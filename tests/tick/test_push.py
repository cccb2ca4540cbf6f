import json
import logging
import re
import sys

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from envhealth import api
from envhealth.api import Marker, environment_status, notify, run_tick
from envhealth.models import PushRequest
from tests.support.readings import GIB, MIB, inbox, tick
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
    assert recovery.startswith("PostgreSQL: error → connected (cause: OperationalError")


def test_only_problems_and_their_recoveries_are_pushed(sqlite, webhook, clock):
    for free in (6, 3, 0.5, 1.5, 3, 6):
        clock.tick(3600)
        tick(disk_free_band=int(free * GIB), hub_version=str(free))
    assert webhook.titles == [
        "[habitat-1] Free disk fell to <1GiB",
        "[habitat-1] Free disk rose to 1-2GiB",
        "[habitat-1] Free disk rose to 2-4GiB",
    ]


def test_good_news_about_an_unstable_marker_waits_for_half_an_hour(sqlite, webhook, clock):
    heard = []
    for value in ["connected", "error"] * 6 + ["connected"] * 8:
        clock.tick(300)
        tick(redis=value)
        heard.append(len(webhook.messages))
    assert heard == [0, 1, 2, *[3] * 15, 4, 4]
    assert webhook.types == ["failure", "success", "failure", "success"]


@pytest.mark.parametrize("first", [0, 1])
def test_bad_news_about_an_unstable_marker_never_waits(sqlite, webhook, clock, first):
    for start in ["a", "b", "stopped", "c", "stopped", "d", "stopped"][first:]:
        clock.tick(300)
        tick(boot_started_at=start)
    *_, last = (line for line in webhook.lines if line.startswith("Habitat"))
    assert re.match(r"Habitat: \w → stopped", last)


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
        result = tick(disk_free_band=0)
        assert (result.action, result.unsaved, len(inbox())) == ("notified", "", 1)
        assert "push target 1 (json://***)" in environment_status()["problems"][0]
        stored = (home / "env-health-baseline.json").read_text()
        failing.mood = "takes"
        failing.closing.set()
        tick(disk_free_band=0)
        tick()
        assert failing.titles == webhook.titles
    assert [title.partition("] ")[2] for title in webhook.titles] == [
        "Test message",
        "Free disk fell to <1GiB",
        "Free disk rose to 4-8GiB",
    ]
    assert SECRET not in caplog.text + stored + json.dumps(environment_status())


@pytest.mark.swallows("it refused")
def test_an_incident_that_the_target_missed_is_one_line_with_its_times(sqlite, webhook, clock):
    tick(redis="connected")
    webhook.mood = "refuses"
    for value in ("error", "error", "connected", "connected"):
        clock.tick(600)
        tick(redis=value)
    webhook.mood = "takes"
    for _ in range(2):
        tick(redis="connected")
    assert webhook.lines == ["Redis: error → connected (from 12:10 to 12:30)"]
    assert environment_status()["problems"] == []


@pytest.mark.swallows("it refused")
@pytest.mark.parametrize(("hours", "lines"), [(5, ["Queue: 1 → 2 (at 12:00)"]), (7, [])])
def test_a_change_without_an_incident_is_retried_for_six_hours_and_has_no_recovery(
    sqlite, webhook, clock, add, hours, lines
):
    add(Marker("queue", "Queue", int, severity=lambda old, new: "warning" if new > old else "info"))
    tick(queue=1)
    webhook.mood = "refuses"
    tick(queue=2)
    clock.tick(hours * 3600)
    webhook.mood = "takes"
    for length in (2, 2, 1):
        tick(queue=length)
    assert webhook.lines == lines


@pytest.mark.swallows("it refused")
def test_a_late_alert_gives_the_value_that_is_true_by_then(sqlite, webhook, clock, add):
    add(Marker("queue", "Queue", int, severity=lambda old, new: "warning" if new > old else "info"))
    tick(queue=1)
    webhook.mood = "refuses"
    tick(queue=5)
    webhook.mood = "takes"
    tick(queue=2)
    assert webhook.lines == ["Queue: 2 (was 5 at 12:00)"]


@pytest.mark.swallows("it refused")
def test_a_message_that_is_always_refused_holds_up_no_other_marker(sqlite, webhook):
    tick(redis="connected")
    webhook.refused_words = {"Free disk"}
    for redis in ("error", "connected"):
        tick(disk_free_band=0, redis=redis)
    assert webhook.types == ["failure", "success"]
    assert "it refused" in environment_status()["problems"][0]


def test_a_tick_without_the_setting_leaves_what_was_sent_alone(sqlite, webhook, configure):
    tick(redis="connected")
    tick(redis="error")
    configure(NOTIFY_URLS=[])
    tick(redis="connected", disk_free_band=0)
    configure(NOTIFY_URLS=[webhook.url])
    tick(redis="connected", disk_free_band=0)
    assert [line.partition(" (")[0] for line in webhook.lines if "→" in line] == [
        "Redis: connected → error",
        "Free disk: 4-8GiB → <1GiB",
        "Redis: error → connected",
    ]


def test_a_new_target_hears_of_what_is_wrong_and_not_of_what_is_over(sqlite, configure):
    for readings in ({}, {"redis": "error"}, {"disk_free_band": 0}):
        tick(**readings)
    with Webhook() as webhook:
        configure(NOTIFY_URLS=[webhook.url])
        tick(disk_free_band=0)
    assert [line.partition(":")[0] for line in webhook.lines if "→" in line] == ["Free disk"]


@pytest.mark.parametrize(
    ("trouble", "hours", "pushed_at"),
    [
        ({"boot_started_at": "stopped"}, None, [4, 28, 52]),
        ({"disk_free_band": 300 * MIB}, 36, [4, 40]),
        ({"disk_free_band": 300 * MIB}, 0, [4]),
        ({"disk_free_band": 1500 * MIB}, None, [4]),
    ],
)
def test_a_critical_incident_is_pushed_again_each_day(
    sqlite, webhook, clock, configure, trouble, hours, pushed_at
):
    configure(REMIND_AFTER=hours)
    heard = []
    for hour in range(0, 76, 4):
        tick(**trouble)
        heard += [hour] * (len(webhook.messages) - len(heard))
        clock.tick(4 * 3600)
    assert (heard, inbox()) == (pushed_at, [])
    assert all("] Reminder: " in title for title in webhook.titles[1:])
    assert all("since 2027-01-04 12:00" in push["message"] for push in webhook.messages[1:])


def test_dev_pushes_no_stop(sqlite, webhook, configure):
    configure(DEV=True)
    for start in ("a", "stopped", "stopped", "b"):
        tick(boot_started_at=start)
    assert webhook.messages == []


@pytest.mark.swallows("it refused")
def test_a_hosts_notice_is_pushed_once_to_each_target(database, webhook, configure):
    with Webhook() as failing:
        configure(NOTIFY_URLS=[webhook.url, failing.url])
        failing.mood = "refuses"
        for _ in range(2):
            notify("The backup\nfailed", "No space.", "backup:1", "warning", push=True)
            notify("Not pushed")
            tick()
        failing.mood = "takes"
        tick()
        tick()
    assert webhook.titles == failing.titles == ["[habitat-1] The backup failed"]
    assert (webhook.types, webhook.lines) == (["warning"], ["No space."])
    assert not PushRequest.objects.exists()


def test_a_hosts_notice_that_is_rolled_back_is_not_pushed(sqlite, webhook):
    with transaction.atomic():
        notify("Undone", push=True)
        transaction.set_rollback(True)
    notify("Done", push=True)
    tick()
    assert (webhook.lines, webhook.types) == (["Done"], ["info"])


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
    clock.tick(3 * 86400)
    webhook.mood = "takes"
    tick(disk_free_band=100 * MIB)
    line, _advice = webhook.lines
    assert line.startswith("Free disk: 4-8GiB → <1GiB (since 2027-01-04 12:00; 100 MiB left")


@pytest.mark.swallows("several recipients")
@pytest.mark.parametrize(
    "url", ["ntfy://127.0.0.1:1/one/two?mode=private", "json://127.0.0.1:1, json://127.0.0.1:2"]
)
def test_a_url_with_several_recipients_fails_the_check(configure, url):
    configure(NOTIFY_URLS=[url])
    with pytest.raises(CommandError, match="several recipients; give each a URL of its own"):
        call_command("check", tags=["envhealth"])


@pytest.mark.long
@pytest.mark.swallows("it refused")
def test_notices_that_wait_for_a_dead_target_hold_up_no_new_one(sqlite, webhook, configure):
    with Webhook() as dead:
        dead.mood = "refuses"
        configure(NOTIFY_URLS=[dead.url, webhook.url], TIMEOUT=20)
        for number in range(200):
            notify(f"Old {number}", push=True)
        tick()
        notify("New", push=True)
        tick()
    assert (len(webhook.messages), webhook.lines[-1]) == (201, "New")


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
        "Redis is back after under a minute",
    ]


def test_lines_that_would_be_cut_off_are_sent_one_by_one(sqlite, webhook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    tick()
    tick(disk_free_band=0, memory_limit_band=0.92, redis="error")
    labels = [message["message"].partition(":")[0] for message in webhook.messages]
    assert labels == ["Free disk", "Memory limit in use", "Redis"]


def test_a_hosts_notice_that_is_pushed_late_has_its_time(sqlite, webhook, clock):
    tick()
    api.notify("The backup failed", "No space.", push=True)
    clock.tick(86400)
    tick()
    assert webhook.lines == ["2027-01-04 12:00", "No space."]
