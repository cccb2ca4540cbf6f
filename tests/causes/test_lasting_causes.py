"""An incident keeps only the part of its cause that stays true, and a step says what happened."""

import pytest

from envhealth import api
from tests.support.readings import GIB, inbox, tick, tick_probing


def fill_the_disk(machine, clock):
    for free in (*range(40, 15, -3), 60):
        machine.free_disk = free * GIB
        clock.tick(300)
        api.run_tick()


@pytest.mark.parametrize(("language", "forecast"), [("en", "full in"), ("zh-hans", "写满")])
def test_a_forecast_is_in_the_notice_and_not_in_the_incident(
    machine, clock, configure, language, forecast
):
    configure(LANGUAGE=language)
    fill_the_disk(machine, clock)
    (incident,) = api.list_incidents("disk_outlook")
    assert forecast in inbox()[0].body
    assert "36 GiB" in incident.cause
    assert forecast not in incident.cause


def test_a_chinese_browser_sees_no_forecast_of_an_english_cause(machine, clock, admin_client):
    fill_the_disk(machine, clock)
    (incident,) = api.list_incidents("disk_outlook")
    url = f"/admin/envhealth/incident/{incident.pk}/change/"
    page = admin_client.get(url, headers={"Accept-Language": "zh-hans"}).text
    assert "36 GiB an hour" in page
    assert "full in" not in page


def test_a_hung_run_is_not_still_running_once_it_has_ended(sqlite, clock, configure):
    configure(JOBS={"backup": {"schedule": "0 3 * * *", "limit": 60}})
    tick()
    with api.track("backup"):
        clock.tick(600)
        tick()
    tick()
    assert api.list_incidents()[0].cause == "the run that began at 2027-01-04 12:00 took too long"


def test_a_servers_name_may_have_a_comma_and_a_space(sqlite, webhook):
    api.report_mcp(2, 2)
    tick_probing("mcp_connected", "mcp_servers")
    api.report_mcp(1, 2, missing=["Mail, work"])
    tick_probing("mcp_connected", "mcp_servers")
    assert webhook.titles == ["[habitat-1] The MCP server Mail, work is not connected"]


def test_each_step_of_an_incident_says_what_happened_and_has_its_id(sqlite, clock):
    for free in (6, 1.5, 0.5, 1.5, 6, 9):
        clock.tick(3 * 3600)
        tick(disk_free_band=free * GIB)
    steps = [row.payload["changes"][0]["steps"][0] for row in inbox()]
    (incident,) = api.list_incidents("disk_free_band")
    assert [step.get("event", "moved") for step in steps] == [
        *("opened", "worsened", "moved", "ended", "moved")
    ]
    assert [step.get("incident") for step in steps] == [*[incident.identity] * 4, None]
