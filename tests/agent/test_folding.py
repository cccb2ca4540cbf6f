import re
from datetime import timedelta

import pytest
from django.db.models import F

from envhealth.api import list_notifications, mark_read, notification_context, notify, system_prompt
from envhealth.models import Notification
from tests.support.readings import GIB, MIB, inbox, tick


@pytest.fixture
def later(clock):
    def later(**readings):
        clock.tick(3600)
        tick(**readings)

    return later


def shown(text):
    return re.findall(r"^\[id:\d+\] .*?\+08:00: ([^|\n]*?)(?: \||$)", text, re.MULTILINE)


def test_superseded_notices_fold_and_are_cleared_with_the_rest(database, later):
    for version in "1234":
        later(hub_version=version)
    context, (second, third, _) = notification_context(), inbox()
    assert shown(context.text) == ["Version changed to 4"]
    assert f"over or superseded: 2 (ids: {third.pk}, {second.pk}).\n" in context.text
    assert (mark_read(context.ids), notification_context().text) == (3, "")


def test_a_trouble_that_is_over_folds_and_its_end_is_still_told(sqlite, later):
    for value in ("connected", "error", "connected"):
        later(redis=value)
    text = notification_context().text
    assert (shown(text), "unreachable" in text) == ([], False)
    assert "Redis is back after 1 h 0 min\n" in text
    assert "Present values, which supersede those above: Redis = connected\n" in text


def test_a_notice_folds_when_the_one_that_supersedes_it_was_read(sqlite, later):
    for version in "123":
        later(hub_version=version)
    mark_read([inbox()[-1].pk])
    text = notification_context().text
    assert (shown(text), "Version = 3" in text) == ([], True)


def test_what_still_stands_comes_first_and_a_hosts_notice_never_folds(sqlite, later):
    later()
    later(hostname="other", disk_free_band=0)
    later(hostname="other", mcp_connected=1)
    (row,) = notify("Mine", to="agent")
    Notification.objects.filter(pk=row.pk).update(payload=inbox()[0].payload)
    later(hostname="other", mcp_connected=1)
    first, *others = shown(notification_context().text)
    assert "MCP connections fell to 1" in first
    assert (others[0], "Host changed to other" in others[1]) == ("Mine", True)


def test_a_notice_that_is_newer_than_the_stored_baseline_is_the_last_word(sqlite, later, home):
    later()
    system_prompt("c")
    later(hub_version="2")
    behind = (home / "env-health-baseline.json").read_bytes()
    later(hub_version="3")
    (home / "env-health-baseline.json").write_bytes(behind)
    text = notification_context("c").text
    assert (shown(text), "Version = 2" in text) == (["Version changed to 3"], False)


def test_a_week_that_was_never_acknowledged_is_short_and_has_the_latest_version(sqlite, later):
    for hour in range(7 * 24):
        day, age = divmod(hour, 24)
        later(
            hub_version=f"1.{day}",
            boot_started_at=f"2027-01-{4 + day:02}T13:00:00+08:00",
            rss_band=(300 + 45 * age) * MIB,
            disk_free_band=int((6.5 if age == 14 else 9) * GIB),
        )
    context = notification_context()
    assert len(context.text) < 1000, context.text
    assert "Version changed to 1.6" in context.text
    assert sorted(context.ids) == sorted(row.pk for row in list_notifications())


@pytest.mark.parametrize("delivered_after", [1, 8 * 3600])
def test_a_finished_alarm_folds_whatever_the_clock_says(sqlite, later, delivered_after):
    for value in ("connected", "error", "connected"):
        later(redis=value)
    Notification.objects.update(created_at=F("created_at") + timedelta(seconds=delivered_after))
    text = notification_context().text
    assert (shown(text), "unreachable" in text) == ([], False)
