"""The list of incidents, its timeline, and an incident's page."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from envhealth import api
from envhealth.admin import timeline
from envhealth.models import Incident
from tests.admin.paths import INCIDENTS, NOTIFICATIONS, field, grant, linked, part, words
from tests.support.readings import inbox, tick


def incident(key, hours_ago, hours=None, level="critical", value="error", **fields):
    began = timezone.now() - timedelta(hours=hours_ago)
    ended = None if hours is None else began + timedelta(hours=hours)
    facts = {"key": key, "level": level, "value": value, "started_at": began, "ended_at": ended}
    return Incident.objects.create(**facts, **fields).pk


def listed(markup):
    return linked(markup.partition('id="changelist"')[2], INCIDENTS)


def bars(markup):
    """Each bar's left end, width and height, by its incident's id."""
    bar = r'(\d+)/change/[^"]*">\s*<title>.*?x="([\d.]+)%" width="([\d.]+)%" y="\d+" height="(\d+)"'
    found = re.findall(bar, markup, re.DOTALL)
    return {int(pk): (round(float(x)), round(float(w), 1), int(h)) for pk, x, w, h in found}


@pytest.fixture
def some(clock):
    return {
        "open": incident("disk_free_band", 24 * 40, level="warning", value="1-2GiB"),
        "recent": incident("redis", 3, 2, cause="Connection refused"),
        "habitat": incident(
            "boot_started_at", 84, 42, value="stopped", facts={"is_approximate": True}
        ),
        "east": incident("redis", 100, 1, instance="east"),
        "old": incident("redis", 24 * 15, 1),
    }


def test_the_list_has_the_open_ones_first(database, some, page):
    markup = page(INCIDENTS)
    assert listed(markup) == list(some.values())
    assert "Free disk 1-2GiB Warning (default) 1 month ago" in words(markup.replace("><", "> <"))
    row = "(2027-01-04 09:00 +08:00) 2 h Connection refused"
    assert row in words(markup.replace("><", "> <"))
    assert "open for 40 days" in markup


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("key=redis", "recent east old"),
        ("key=nothing", ""),
        ("level__exact=warning&days=30", "open"),
        ("instance=east", "east"),
        ("started_at__gte=2027-01-04T00:00Z", "recent"),
        ("q=refused", "recent"),
        ("q=free+DISK", "open"),
        ("q=habitat", "habitat"),
        ("q=redis&instance=east", "east"),
        ("q=stopped", "habitat"),
    ],
)
def test_filters_and_search(database, some, page, query, names):
    assert listed(page(f"{INCIDENTS}?{query}")) == [some[name] for name in names.split()]


def test_the_timeline_has_a_row_for_each_marker_and_a_bar_for_each_incident(database, some, page):
    week = page(INCIDENTS)
    assert re.findall(r'role="group" aria-label="(.*?)"', week) == ["Free disk", "Habitat", "Redis"]
    assert bars(week) == {
        some["open"]: (0, 100, 8),
        some["habitat"]: (50, 25, 20),
        some["recent"]: (98, 1.2, 20),
    }
    assert "Critical · The habitat was down from about 2027-01-01 00:00 to 2027-01-02 18:00" in week
    assert ">01-04</text>" in week
    assert ">01-04</text>" in page(f"{INCIDENTS}?days=30")
    assert bars(page(f"{INCIDENTS}?days=30"))[some["old"]] == (50, 0.3, 20)
    assert list(bars(page(f"{INCIDENTS}?instance=east"))) == [some["east"]]
    assert bars(page(f"{INCIDENTS}?days=99999999999")) == bars(week)


def test_a_timeline_with_too_many_says_which_it_leaves_out(sqlite, some, page, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_BARS", 1)
    markup = page(INCIDENTS)
    assert set(bars(markup)) == {some["open"], some["recent"]}
    assert "ended before 2027-01-02 18:00 +08:00 are only in the list" in markup


def test_a_page_has_notices_overlaps_and_earlier_occurrences(database, page, clock):
    def night():
        full, dead = {"memory_limit_band": 0.99}, {"boot_started_at": "stopped"}
        for readings in ({}, full, dead, dead, {}, *[{}] * 5):
            tick(**readings)
            clock.tick(600)

    night()
    night()
    stops = Incident.objects.filter(key="boot_started_at", value="stopped")
    first, second = stops.order_by("id").values_list("id", flat=True)
    memory = Incident.objects.filter(key="memory_limit_band").latest("id").pk
    markup = page(f"{INCIDENTS}{second}/change/")
    assert "The habitat was down on 2027-01-04 from about 14:00 to 14:20 (20 min;" in markup
    assert linked(field(markup, "overlapping"), INCIDENTS) == [memory]
    assert linked(field(markup, "earlier"), INCIDENTS) == [first]
    notices = [notice.pk for notice in inbox("user")]
    assert linked(markup, NOTIFICATIONS) == notices[4:]
    assert linked(page(f"{INCIDENTS}{first}/change/"), NOTIFICATIONS) == notices[1:3]


def test_a_notice_that_a_silence_held_is_found_and_needs_its_permission(sqlite, clock, client):
    tick()
    with api.silence(600):
        for share in (0.99, *[0.5] * 12):
            clock.tick(600)
            tick(memory_limit_band=share)
    tick()
    path = f"{INCIDENTS}{Incident.objects.get().pk}/change/"
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    grant(user, "view_incident")
    assert linked(client.get(path).text, NOTIFICATIONS) == []
    grant(user, "view_incident", "view_notification")
    assert linked(client.get(path).text, NOTIFICATIONS) == [inbox("user")[0].pk]


def test_after_a_calm_day_the_overview_has_the_last_incident(sqlite, some, page, clock):
    clock.tick(86400)
    tick()
    markup = page("/admin/")
    assert part(markup, "eh-recent").startswith(
        "The last incident that ended Critical Redis was unavailable on 2027-01-04 from 09:00"
    )
    assert f'href="{INCIDENTS}"' in markup.partition("</section>")[0]


def open_bars(markup):
    """Where each arrow is that marks an incident as open."""
    return [round(float(x)) for x in re.findall(r'<text x="([\d.]+)%"[^>]*>▶', markup)]


@pytest.mark.parametrize(
    ("query", "arrow"), [("days=1", 100), ("day=2027-01-04", 50), ("day=2027-01-03", 100)]
)
def test_an_open_incident_looks_open_in_every_period(sqlite, some, page, query, arrow):
    assert open_bars(page(f"{INCIDENTS}?{query}")) == [arrow]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("day=2027-01-04", "open recent"),
        ("day=2027-01-02", "open habitat"),
        ("day=2026-12-31&instance=east", "east"),
        ("day=2026-01-01", ""),
        ("day=2027-01-04&q=redis", "recent"),
        ("days=1", "open recent"),
        ("day=x&days=2", "open recent habitat east old"),
    ],
)
def test_the_list_follows_the_chosen_period(database, some, page, query, names):
    assert listed(page(f"{INCIDENTS}?{query}")) == [some[name] for name in names.split()]


def test_the_filters_name_the_chosen_day(sqlite, some, page):
    assert "Period · 2027-01-02" in part(page(f"{INCIDENTS}?day=2027-01-02"), "eh-filters")


def test_another_period_opens_at_its_first_page(sqlite, some, page):
    links = re.findall(r'href="(\?[^"]*days?=[^"]*)"', page(f"{INCIDENTS}?p=1"))
    assert {"p=1" in link for link in links} == {False}


def test_a_long_list_of_earlier_occurrences_says_how_many_are_left_out(sqlite, clock, page):
    latest = [incident("redis", hours_ago, 0.5) for hours_ago in range(24, 0, -1)][-1]
    assert "and 3 more" in field(page(f"{INCIDENTS}{latest}/change/"), "earlier")
