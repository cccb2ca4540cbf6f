"""Is all well? The answer is at the top of the first page, and in one line on each list."""

import re
import subprocess

import polib
import pytest
from django.contrib.auth.models import User

from envhealth import __version__, api
from tests.admin.paths import (
    ACTIVITY,
    AGENTS,
    BASELINES,
    INCIDENTS,
    INDEX,
    INSTANCES,
    NOTIFICATIONS,
    REVISIONS,
    grant,
    part,
    words,
)
from tests.catalogue import CATALOGUE, ROOT
from tests.support.readings import MIB, tick


@pytest.fixture
def overview(page):
    return lambda: part(page("/admin/"), "eh-overview")


def test_all_is_well(sqlite, overview, page):
    api.register_habitat()
    tick()
    api.notify("Hello")
    assert overview().startswith("All is well Last tick just now")
    assert "1 unread notice " in overview()
    for path in (NOTIFICATIONS, AGENTS, INCIDENTS, ACTIVITY):
        assert part(page(path), "eh-line").startswith("All is well")


def test_the_hosts_unread_critical_notice_is_not_all_well(sqlite, overview, page):
    tick()
    api.notify("The backup is late", severity="warning")
    row, _ = api.notify("The backup failed", severity="critical")
    assert overview().startswith("1 critical notice is unread Critical The backup failed")
    assert "eh-is-critical" in page("/admin/")
    api.mark_read([row.pk])
    assert overview().startswith("1 warning is unread")


def test_trouble_on_another_instance_is_not_all_well(sqlite, overview, page, elsewhere):
    tick()
    with elsewhere():
        tick(disk_free_band=712 * MIB)
    expected = "Another instance has trouble Critical On the instance east: The disk is almost full"
    assert (overview().startswith(expected), "eh-is-critical" in page("/admin/")) == (True, True)
    with elsewhere():
        tick()
    assert overview().startswith("All is well")


def test_a_count_that_was_cut_short_says_so(sqlite, overview, monkeypatch):
    monkeypatch.setattr("envhealth.admin.overview.COUNT_AHEAD", 2)
    for expected in (" 1 unread notice ", " 2 unread notices", "Over 2 unread notices"):
        api.notify("Hello")
        assert expected in overview()


def test_an_outage_of_redis_on_a_full_disk(postgres, redis, overview, page, clock):
    tick()
    with redis.stopped():
        api.silence(60, "hub_version", "deploy")
        tick(disk_free_band=712 * MIB, hub_version="2")
        clock.tick(600)
        text = overview()
        line = part(page(AGENTS), "eh-line")
        assert "2 things are wrong Redis is unavailable The disk is almost full" in line
        assert part(page(INDEX), "eh-overview") == text
        assert words(page(BASELINES)).count("are silenced until") == 1

    assert text.startswith("2 things are wrong Critical Redis is unavailable: ConnectionError")
    assert "almost full: 712 MiB left. Began 10 minutes ago (2027-01-04 12:00 +08:00)" in text
    assert "Check that the server runs" in text
    assert "Changes of Version are silenced until 2027-01-04 13:00 +08:00 (deploy)" in text
    assert "Held, and not yet in the inbox Version 1.0.0 → 2" in text
    assert "Blind spot No habitat is registered" in text


def test_an_outage_of_postgres_while_logins_are_elsewhere(postgres, redis, overview, admin_client):
    tick()
    with postgres.stopped():
        assert overview().startswith("The database gave an error Warning OperationalError")
        assert "unread" not in overview()
        tick()
        assert overview().startswith("1 thing is wrong Critical PostgreSQL is unavailable: Op")
        for path in (
            NOTIFICATIONS,
            f"{AGENTS}1/change/",
            REVISIONS,
            INSTANCES,
            INCIDENTS,
            ACTIVITY,
        ):
            response = admin_client.get(path)
            assert (response.status_code, "1 thing is wrong" in response.text) == (503, True)
    tick()
    assert "PostgreSQL is back" in admin_client.get(NOTIFICATIONS).text


def test_ticks_that_never_ran_or_have_stopped_name_the_sites_command(sqlite, clock, overview):
    assert overview().startswith("No tick has run yet")
    tick()
    clock.tick(20 * 60)
    assert overview().startswith("Ticks have stopped")
    command = re.search(r"running: (.+?) crontab add", overview())[1]
    without_path = {"PATH": "/usr/bin:/bin"}
    printed = subprocess.check_output(f"{command} version", shell=True, env=without_path, cwd="/")
    assert printed.decode().strip() == __version__


@pytest.mark.swallows("it is not a JSON object", "format 9")
@pytest.mark.parametrize(
    ("document", "cause"), [("[]", "not a JSON"), ('{"format": 9}', "format 9")]
)
def test_a_baseline_that_cannot_be_read_is_not_a_missing_one(sqlite, home, page, document, cause):
    home.mkdir()
    (home / "env-health-baseline.json").write_text(document)
    text = words(page(BASELINES))
    assert ("The baseline cannot be read" in text, cause in text) == (True, True)
    assert "No tick has run" not in text


def test_a_hosts_first_page_is_left_alone(sqlite, page, settings):
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": []}]
    assert "eh-overview" not in page("/admin/")
    assert "python manage.py crontab add" in part(page(INDEX), "eh-overview")


def test_it_is_only_for_those_who_may_see_notices_or_baselines(sqlite, client):
    tick()
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    grant(user, "view_dailyactivity")
    assert "All is well" not in client.get("/admin/").text + client.get(ACTIVITY).text
    grant(user, "view_baseline")
    assert part(client.get("/admin/").text, "eh-overview").startswith("All is well")
    assert NOTIFICATIONS not in client.get("/admin/").text + client.get(BASELINES).text


def test_in_chinese(sqlite, redis, configure, settings, admin_client, client):
    configure(LANGUAGE="zh-hans")
    admin_client.defaults["HTTP_ACCEPT_LANGUAGE"] = "zh-hans"
    tick()
    with redis.out_of_memory():
        tick(hub_version="0.2.0")
        assert "严重 Redis 不可用：内存不足" in part(
            admin_client.get("/admin/").text, "eh-overview"
        )
        assert api.environment_status()["problems"] == ["redis 拒绝写入：内存不足"]
    assert "Redis 拒绝写入。版本变为 0.2.0" in admin_client.get(NOTIFICATIONS).text
    assert "空字符" in admin_client.get(f"{NOTIFICATIONS}preview/?conversation=%00").text
    assert "这个地址没有内容" in admin_client.get("/nowhere").text
    client.force_login(User.objects.create_user("staff", is_staff=True))
    assert "缺少" in client.get(BASELINES, headers={"Accept-Language": "zh-hans"}).text


def test_chinese_has_one_word_for_a_tick():
    entries = polib.pofile(str(ROOT / CATALOGUE))
    about_ticks = [
        e.msgstr for e in entries if re.search(r"(?i)\bticks?\b|^Check(ed| now)", e.msgid)
    ]
    assert len(about_ticks) > 10
    assert [text for text in about_ticks if "巡检" not in text or "检查" in text] == []
