"""Finding out what happened last night, by following the pages."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from envhealth import api
from envhealth.models import Baseline, Incident
from tests.admin.paths import (
    AGENTS,
    END_SILENCE,
    INCIDENTS,
    INDEX,
    NOTIFICATIONS,
    REVISIONS,
    field,
    linked,
    part,
    words,
)
from tests.support.readings import MIB, inbox, tick


def incident(key, hours_ago, minutes, level="critical", value="error", cause="", **more):
    began = timezone.now() - timedelta(hours=hours_ago)
    times = {"started_at": began, "ended_at": began + timedelta(minutes=minutes)}
    return Incident.objects.create(
        key=key, level=level, value=value, cause=cause, **times, **more
    ).pk


def test_another_instances_critical_notice_is_shown(sqlite, page, elsewhere):
    tick()
    with elsewhere():
        api.notify("The backup failed", severity="critical")
    expected = "1 critical notice is unread Critical On the instance east: The backup failed"
    assert part(page(INDEX), "eh-overview").startswith(expected)


@pytest.mark.parametrize(
    ("severity", "count", "verdict"),
    [("critical", 12, "12 critical notices are unread"), ("warning", 1, "1 warning is unread")],
)
def test_a_hosts_unread_alarms_are_counted(sqlite, page, severity, count, verdict):
    tick()
    for _ in range(count):
        api.notify("The backup failed", severity=severity)
    markup = page(INDEX)
    assert part(markup, "eh-overview").startswith(verdict)
    assert f"eh-is-{severity}" in markup


def test_the_first_page_has_the_last_days_incidents_with_the_worst_first(database, page, clock):
    incident("redis", 30, 5)
    warning = incident("mcp_connected", 20, 600, "warning", 2)
    outage = incident(
        "boot_started_at",
        10,
        180,
        value="stopped",
        cause="probably out of memory",
        facts={"is_approximate": True},
    )
    blip = incident("redis", 1, 5)
    tick(disk_free_band=0)
    markup = page(INDEX)
    assert linked(markup, INCIDENTS) == [
        Incident.objects.get(ended_at=None).pk,
        outage,
        blip,
        warning,
    ]
    said = "The habitat was down from about 02:00 to 05:00 (3 h): probably out of memory."
    assert said in part(markup, "eh-recent")


@pytest.mark.parametrize(
    ("query", "count"),
    [("days=30", 4), ("days=1", 3), ("day=2027-01-04", 3), ("day=2027-01-02", 1), ("day=x", 4)],
)
def test_the_timeline_counts_each_row_and_shows_one_day(sqlite, page, clock, query, count):
    for hours_ago in (48, 6, 4.5, 3):
        incident("redis", hours_ago, 5)
    markup = page(f"{INCIDENTS}?{query}")
    assert f"Redis × {count}" in words(markup)
    if count == 3:
        bars = re.findall(r'<rect class="eh-bar-critical" x="([\d.]+)%" width="([\d.]+)%"', markup)
        (x, width), (next_x, _), _ = sorted((float(x), float(width)) for x, width in bars)
        assert (round(next_x - x, 2), width < 1, ">08:00<" in markup) == (6.25, True, True)


@pytest.mark.parametrize(
    ("language", "text"),
    [("en", "Habitat stopped"), ("zh-hans", "栖息地已停止"), ("zh-hans", "已停止")],
)
def test_a_search_finds_a_row_by_its_own_text(database, admin_client, language, text):
    stop = incident("boot_started_at", 2, 5, value="stopped")
    incident("boot_started_at", 1, 0, "warning", "restarted")
    markup = admin_client.get(INCIDENTS, {"q": text}, headers={"Accept-Language": language}).text
    assert (linked(markup, INCIDENTS), text in words(markup)) == ([stop], True)
    assert ("1 row" if language == "en" else "共 1 条") in words(markup)


def test_an_incident_lists_all_of_its_notices(sqlite, page, clock, add):
    levels = dict.fromkeys(range(1, 23), "warning")
    add(api.Marker("queue", "Queue", int, level=levels))
    for length in [0, *levels, 0]:
        clock.tick(900)
        tick(queue=length)
        clock.tick(900)
        tick(queue=length)
    markup = page(f"{INCIDENTS}{Incident.objects.get().pk}/change/")
    assert linked(field(markup, "notices"), NOTIFICATIONS) == [row.pk for row in inbox("user")]
    assert len(inbox("user")) == 23


def test_a_restarts_notice_links_to_its_own_incident(sqlite, page, clock):
    for _ in range(3):
        clock.tick(600)
        tick(boot_started_at=(timezone.now() - timedelta(minutes=1)).isoformat())
    restarts = Incident.objects.filter(key="boot_started_at").order_by("id")
    for path, recipient in [(NOTIFICATIONS, "user"), (AGENTS, "agent")]:
        pages = [page(f"{path}{row.pk}/change/") for row in inbox(recipient)]
        assert [linked(field(p, "incidents"), INCIDENTS) for p in pages] == [
            [r.pk] for r in restarts
        ]


def test_ending_one_of_two_silences_promises_no_report(sqlite, press, page):
    tick()
    api.silence(10), api.silence(20)
    serials = re.findall(r'name="serial" value="(\d+)"', page(f"{INDEX}baseline/"))
    first, second = (press(END_SILENCE, serial=serial) for serial in serials)
    assert ("stays held" in first, "The next tick reports" in second) == (True, True)


def test_a_revision_has_its_notices_titles_or_says_that_it_is_held(sqlite, page):
    tick()
    with api.silence(10, ["hostname"]):
        tick(hostname="b", hub_version="2")
        assert "Version changed to 2Held" in words(page(REVISIONS))
    tick(hostname="b", hub_version="2")
    assert "Version changed to 2Host changed to b" in words(page(REVISIONS))
    assert "Held" not in words(page(REVISIONS))


@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_revision_has_the_level_that_applied(sqlite, page, configure, is_ignored):
    configure(IGNORE=["disk_free_band"] if is_ignored else [])
    tick()
    tick(disk_free_band=100 * MIB, hub_version="2")
    configure(IGNORE=[])
    markup = page(f"{INDEX}baseline/{Baseline.objects.latest('id').pk}/change/")
    assert ("eh-critical" in markup) != is_ignored


def test_a_revision_has_the_level_of_trouble_that_ended_at_its_last_evidence(database, page, clock):
    tick()
    tick(disk_free_band=100 * MIB)
    last_evidence = timezone.now() - timedelta(minutes=2)
    recovery = {"recovered_at": int(timezone.now().timestamp()) + 3600}
    Incident.objects.update(started_at=last_evidence, ended_at=last_evidence, facts=recovery)
    assert "eh-critical" in page(f"{INDEX}baseline/{Baseline.objects.latest('id').pk}/change/")


def test_a_search_for_ids_finds_those_notices_and_env_finds_none(sqlite, admin_client):
    for version in "1234":
        tick(hub_version=version)
    one, _, three = (row.pk for row in inbox())
    for text, expected in {
        f"ID:{one}": [one],
        f"id:{one} id:{three}": [three, one],
        "env": [],
    }.items():
        assert linked(admin_client.get(AGENTS, {"q": text}).text, AGENTS) == expected


@pytest.mark.parametrize("path", [f"{INCIDENTS}?level__exact=critical", f"{REVISIONS}?p=1"])
def test_close_keeps_the_filters(sqlite, page, path):
    tick(disk_free_band=0)
    links = re.findall(r'href="([^"]*/change/[^"]*)"', page(path))
    assert links
    for link in links:
        assert f'href="{path}" class="closelink"' in page(html.unescape(link))


@pytest.mark.filterwarnings("ignore:DateTimeField")
@pytest.mark.parametrize("year", ["0001", "x"])
def test_a_date_that_cannot_be_used_gets_a_message(database, admin_client, year):
    response = admin_client.get(f"{NOTIFICATIONS}?created_at__gte={year}-01-01", follow=True)
    assert response.status_code == 200
    # PostgreSQL can compare with the year 1.
    assert "cannot be used" in response.text or (database.vendor, year) == ("postgresql", "0001")
