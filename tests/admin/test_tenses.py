"""An open incident is told as it is now. One that has ended has only what stays true."""

import pytest
from django.utils import timezone

from envhealth import api
from envhealth.models import Incident, StoredState
from tests.admin.paths import INCIDENTS, INDEX, NOTIFICATIONS, field, part, words
from tests.support.readings import GIB, MIB, inbox, tick

CHINESE = {"Accept-Language": "zh-hans"}


def path_of(key):
    return f"{INCIDENTS}{Incident.objects.filter(key=key).latest('id').pk}/change/"


@pytest.fixture
def outage(sqlite, clock):
    tick()
    tick(redis="error", disk_free_band=700 * MIB)


def test_an_open_incidents_page_is_in_the_present(outage, page):
    assert "Redis is unavailable (since 2027-01-04 12:00)." in words(page(path_of("redis")))


def test_an_open_incident_is_in_the_present_wherever_it_is_named(outage, page):
    notice = f"{NOTIFICATIONS}{inbox('user')[-1].pk}/change/"
    assert "Redis is unavailable" in field(page(path_of("disk_free_band")), "overlapping")
    assert "Redis is unavailable" in field(page(notice), "incidents")
    assert "Critical · Redis is unavailable" in page(INCIDENTS)


def test_an_open_incident_without_a_stored_state_is_in_the_present(outage, page):
    StoredState.objects.all().delete()
    assert "Redis is unavailable (since" in words(page(path_of("redis")))


def test_an_open_incident_has_the_present_reading_and_not_the_worst(outage, page):
    tick(disk_free_band=int(1.5 * GIB))
    assert "is low on space (since 2027-01-04 12:00): 1.5 GiB left" in words(
        page(path_of("disk_free_band"))
    )


def test_only_an_open_incident_has_advice(outage, page):
    assert "Check that the server runs" in page(path_of("redis"))
    tick(redis="connected")
    assert "What to do" not in page(path_of("redis"))


@pytest.mark.parametrize(
    ("last", "said"), [("error", "Redis is unavailable"), ("connected", "on and off")]
)
def test_an_unstable_marker_is_shown_as_it_is_now(sqlite, page, last, said):
    for value in ["connected", "error"] * 4 + [last]:
        tick(redis=value)
    assert said in part(page(INDEX), "eh-overview")
    assert ("Check that the server runs" in page(path_of("redis"))) == (last == "error")


@pytest.fixture
def overdue_job(sqlite, clock, configure):
    configure(JOBS={"backup": "0 12 * * *"})
    tick()
    api.track("backup").record(None)
    tick()
    clock.tick(23 * 3600 + 3000)
    for _ in range(12):
        tick()
        clock.tick(600)


@pytest.mark.parametrize("is_first_page", [True, False])
def test_an_overdue_job_has_its_last_and_next_run(overdue_job, page, is_first_page):
    text = words(page(INDEX if is_first_page else path_of("backup.status"))).lower()
    assert "last run 2027-01-04 12:00 +08:00; next run 2027-01-0" in text


@pytest.fixture
def filling(sqlite, clock):
    """A disk that loses 36 GiB an hour, while memory is full."""
    for step in range(14):
        tick(disk_free_band=(60 - 3 * step) * GIB, memory_limit_band=0.99)
        clock.tick(300)


def stop_filling(clock):
    for _ in range(14):
        tick(disk_free_band=60 * GIB)
        clock.tick(300)


def places_that_name_it():
    return [path_of("disk_outlook"), path_of("memory_limit_band"), INCIDENTS, INDEX]


def test_an_open_incident_has_its_forecast(filling, page):
    assert [path for path in places_that_name_it() if "full in" not in page(path)] == []


@pytest.mark.parametrize("headers", [{}, CHINESE])
def test_an_ended_incident_has_no_forecast(filling, clock, admin_client, headers):
    stop_filling(clock)
    for path in places_that_name_it():
        markup = admin_client.get(path, headers=headers).text
        assert "GiB an hour" in markup, path
        assert "full in" not in markup, path


def test_missing_servers_are_named_in_the_browsers_language(sqlite, clock, admin_client):
    facts = {"key": "mcp_connected", "level": "warning", "value": 1, "cause": "mail, web"}
    times = {"started_at": timezone.now(), "ended_at": timezone.now()}
    Incident.objects.create(**facts, **times, facts={"missing": ["mail", "web"]})
    markup = admin_client.get(path_of("mcp_connected"), headers=CHINESE).text
    assert "mail、web" in field(markup, "why")
