"""The first page is true of every instance, and the worst trouble gives it its heading."""

import html
import re

import pytest
from django.contrib.auth.models import User

from envhealth import api
from envhealth.models import StoredState
from tests.admin.paths import INDEX, NOTIFICATIONS, grant, linked, part
from tests.support.readings import MIB, tick

LOW, FULL = {"disk_free_band": 1500 * MIB}, {"disk_free_band": 700 * MIB}


@pytest.fixture
def overview(sqlite, page):
    return lambda: part(page(INDEX), "eh-overview")


@pytest.fixture
def banner(sqlite, page):
    return lambda: part(page(NOTIFICATIONS), "eh-line")


def alarms(count, severity="critical"):
    return [api.notify("The backup failed", severity=severity)[0].pk for _ in range(count)]


def test_stopped_ticks_elsewhere_are_shown(overview, elsewhere, clock):
    with elsewhere():
        tick()
    clock.tick(3 * 3600)
    tick()
    assert overview().startswith(
        "Another instance has trouble Warning On the instance east: Ticks have stopped. "
        "Last tick 3 hours ago"
    )


def test_what_a_stopped_instance_last_saw_is_not_given_as_fresh(overview, elsewhere, clock):
    with elsewhere():
        tick(**FULL)
    clock.tick(3 * 3600)
    tick()
    assert "east: The disk is almost full (as last measured)" in overview()


@pytest.mark.swallows("format 9")
def test_a_state_elsewhere_that_cannot_be_read_is_shown(overview):
    tick()
    StoredState.objects.create(instance="east", document='{"format": 9}')
    assert "On the instance east: The baseline cannot be read." in overview()


def test_a_healthy_instance_elsewhere_is_all_well(overview, elsewhere):
    with elsewhere():
        tick()
    tick()
    assert overview().startswith("All is well")


def test_the_unread_count_and_its_list_have_every_instances_notices(sqlite, page, elsewhere):
    tick()
    with elsewhere():
        theirs = alarms(1)
    link = re.search(r'href="([^"]*)">1 unread notice<', page(INDEX))[1]
    assert linked(page(html.unescape(link)), NOTIFICATIONS) == theirs


def test_critical_trouble_elsewhere_leads_a_warning_here(overview, banner, elsewhere):
    tick(**LOW)
    with elsewhere():
        tick(**FULL)
    assert overview().startswith("Another instance has trouble Critical")
    assert "1 thing is wrong Warning The disk is low on space" in overview()
    assert banner().startswith(
        "Another instance has trouble On the instance east: The disk is almost full "
        "1 thing is wrong"
    )


def test_critical_notices_lead_a_warning_here(overview, banner):
    tick(**LOW)
    alarms(15)
    assert overview().startswith("15 critical notices are unread")
    assert banner().startswith("15 critical notices are unread The backup failed")


def test_critical_trouble_elsewhere_leads_an_unread_warning(overview, elsewhere):
    tick()
    alarms(1, "warning")
    with elsewhere():
        tick(**FULL)
    assert overview().startswith("Another instance has trouble")


def test_among_equals_this_instance_leads(overview):
    tick(**FULL)
    alarms(15)
    assert overview().startswith("1 thing is wrong")


def test_stopped_ticks_keep_their_remedy_below_something_worse(overview, clock):
    tick()
    clock.tick(3600)
    alarms(1)
    assert re.match(r"1 critical notice .* Ticks have stopped The last one is over", overview())


def test_the_notices_that_are_left_out_are_counted(overview, banner):
    tick()
    alarms(15)
    alarms(2, "warning")
    assert "and 14 more" in overview()
    assert "and 14 more" in banner()


def test_the_trouble_elsewhere_that_is_left_out_is_counted(overview, elsewhere):
    tick()
    for name in "abcd":
        with elsewhere(name):
            tick(**LOW)
    with elsewhere("e"):
        tick(**FULL)
    assert overview().startswith("5 other instances have trouble Critical On the instance e:")
    assert "and 2 more" in overview()


def test_the_banner_counts_the_conditions_that_it_leaves_out(banner):
    tick(**FULL, redis="error", postgres="error", memory_limit_band=0.99, mcp_connected=1)
    assert "and 2 more" in banner()


def test_the_ended_incidents_that_are_left_out_are_counted(overview, clock):
    for readings in [LOW, {}] * 7:
        for _ in range(4):
            tick(**readings)
            clock.tick(600)
    assert "and 2 more" in overview()


@pytest.mark.parametrize("path", [INDEX, f"{INDEX}incident/"])
def test_a_notices_title_needs_its_permission(sqlite, client, path):
    tick()
    alarms(1)
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    grant(user, "view_incident")
    markup = client.get(path).text
    assert "1 critical notice is unread" in markup
    assert "The backup failed" not in markup
