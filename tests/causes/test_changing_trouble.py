"""Trouble that changes while it lasts, or that meets a reset or a silence, is still told truly."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.admin.overview import OwnOverview
from envhealth.tick.run import Tick
from tests.support.machine import Machine
from tests.support.readings import MIB, STEADY, inbox, tick, tick_probing, titles


@pytest.fixture
def machine(sqlite, clock, monkeypatch, tree):
    return Machine(monkeypatch, tree)


@pytest.fixture
def ticks(sqlite, clock):
    def ticks(count, run=tick, **readings):
        for _ in range(count):
            clock.tick(300)
            run(**readings)

    return ticks


def look():
    return tick_probing("boot_started_at", "mcp_connected", "mcp_servers")


def context():
    return api.notification_context().text


def pushed(webhook):
    return [message["title"].partition("] ")[2] for message in webhook.messages]


def start(machine):
    machine.start()
    api.report_mcp(3, 3)


def test_one_missing_server_is_not_blamed_for_another(machine, ticks, webhook):
    start(machine)
    look()
    api.report_mcp(2, 3, missing=["github"])
    ticks(12, look)
    api.report_mcp(2, 3, missing=["slack"])
    ticks(1, look)
    assert titles()[-1] == "The MCP server slack is not connected"
    assert "slack is not connected (since 13:05)" in context()
    api.report_mcp(3, 3)
    ticks(1, look)
    assert pushed(webhook)[-1] == "All MCP servers are connected again"
    assert "from 12:05 to 13:10 (1 h 5 min): github, slack missing." in context()


def test_the_fewest_connections_are_the_worst_and_each_count_has_its_own_start(machine, ticks):
    start(machine)
    look()
    for connected in (2, 0, 2):
        api.report_mcp(connected, 3)
        ticks(12, look)
    assert "1 of 3 MCP servers is not connected (since 14:05)" in context()
    assert [incident.value for incident in api.list_incidents()] == [0]


def test_a_worse_value_dates_from_when_it_began(ticks, add):
    value = ["ok"]
    levels = {"slow": "warning", "down": "critical"}
    add(api.Marker("queue", "Queue", lambda: value[0], level=levels))
    tick()
    value[0] = "slow"
    ticks(12, disk_free_band=1500 * MIB)
    value[0] = "down"
    ticks(1, disk_free_band=500 * MIB)
    assert "Queue reads down (since 13:05)" in context()
    assert ["13:05" in row["since"] for row in OwnOverview.read().conditions] == [True, True]


def test_a_missed_run_after_a_failure_is_trouble_of_its_own(ticks, configure, webhook):
    configure(JOBS={"backup": {"schedule": "10 * * * *", "grace": 300}})
    tick()
    ticks(2)
    api.track("backup").record("disk full")
    ticks(15)
    assert pushed(webhook) == ["The job backup is failing", "The job backup is overdue"]
    assert [(i.value, i.cause[:9], i.occurrence) for i in api.list_incidents()] == [
        ("overdue", "no run at", 1),
        ("failing", "disk full", 1),
    ]


def test_a_new_schedule_is_not_a_run(ticks, configure):
    configure(JOBS={"backup": "10 * * * *"})
    tick()
    assert "Job backup: no finished run as of 2027-01-04 12:00" in api.system_prompt()
    ticks(18)
    configure(JOBS={"backup": "15 * * * *"})
    ticks(1)
    assert titles()[-1] == "The job backup is no longer overdue"


def test_a_long_run_that_has_ended_is_not_still_running(ticks, configure):
    configure(JOBS={"backup": {"schedule": "0 3 * * *", "limit": 600}})
    tick()
    with api.track("backup"):
        ticks(4)
        assert "still running since 2027-01-04 12:00" in context()
    ticks(1)
    assert "the run that began at 2027-01-04 12:00 took too long" in context()
    assert "still running" not in context() + inbox()[-1].body


@pytest.mark.swallows("it refused")
def test_an_alarm_that_never_arrived_is_not_pushed_as_good_news(ticks, webhook):
    tick()
    webhook.mood = "refuses"
    ticks(2, disk_free_band=500 * MIB)
    ticks(1)
    webhook.mood = "takes"
    ticks(1)
    assert pushed(webhook)[-1] == "The disk was low on space"


def test_calls_that_have_begun_to_work_say_so(ticks):
    tick()
    api.track("model").record("bad key", 401)
    ticks(1)
    assert "succeeded" not in context()
    api.track("model").record(None)
    ticks(1)
    assert "bad key. The latest call succeeded." in context()


def test_an_old_incident_of_a_call_has_no_advice_on_a_later_error(ticks, admin_client):
    tick()
    for outcomes in (["timeout"] * 3, [None] * 5):
        for error in outcomes:
            api.track("model").record(error)
        ticks(1)
    api.track("model").record("bad key", 401)
    ticks(1)
    pages = [f"/admin/envhealth/incident/{row.pk}/change/" for row in api.list_incidents()]
    assert ["refuses the key" in admin_client.get(page).text for page in pages] == [True, False]


def test_a_reset_ends_no_trouble(ticks, clock, configure, webhook, monkeypatch, tmp_path):
    is_mounted, real = [True], Path.is_mount
    monkeypatch.setattr(Path, "is_mount", lambda p: is_mounted[0] if p == tmp_path else real(p))
    configure(JOBS={"backup": "0 3 * * *"}, DISKS={"data": str(tmp_path)})
    tick()
    is_mounted[0] = False
    api.track("backup").record("disk full")
    ticks(6, disk_free_band=500 * MIB)
    before = api.environment_status()["conditions"], pushed(webhook)
    clock.tick(60)
    Tick(reset=True).run(STEADY | {"disk_free_band": 500 * MIB})
    assert (api.environment_status()["conditions"], pushed(webhook)) == before
    assert len(before[0]) == 3


def test_a_reset_does_not_end_a_crash_loop(machine, ticks):
    for _ in range(5):
        machine.start()
        ticks(1, look)
    Tick(reset=True).run()
    assert api.environment_status()["markers"]["restarts"] == "frequent"


def test_a_crash_loop_is_counted_once(machine, ticks):
    for _ in range(6):
        machine.start()
        ticks(1, look)
    assert "5 restarts" in context()
    assert "The habitat restarted" not in context() + api.system_prompt()


def test_a_habitat_that_is_on_and_off_was_not_down_throughout(machine, ticks, webhook):
    start(machine)
    look()
    for _ in range(5):
        machine.stop()
        ticks(1, look)
        start(machine)
        ticks(1, look)
    assert sum("MCP" in row.body for row in inbox()) <= 5
    ticks(8, look)
    assert [title for title in pushed(webhook)[2:] if "back after" in title] == []


def test_a_deploy_that_outlasts_its_silence_does_not_blame_the_mcp_servers(machine, ticks, webhook):
    start(machine)
    look()
    api.silence(8)
    machine.stop()
    ticks(4, look)
    start(machine)
    ticks(1, look)
    assert [title[:18] for title in pushed(webhook)] == ["The habitat has st", "The habitat is bac"]


def test_connections_that_came_back_with_the_habitat_have_not_changed(machine, ticks):
    start(machine)
    look()
    api.system_prompt("chat")
    machine.stop()
    ticks(1, look)
    start(machine)
    ticks(1, look)
    text = api.notification_context("chat").text
    assert ("The habitat was down" in text, "MCP" in text) == (True, False)


def test_last_nights_pause_is_in_the_prompt_whatever_else_happened(ticks, clock):
    tick()
    for _ in range(6):
        ticks(1, disk_free_band=500 * MIB)
        ticks(12)
    clock.tick(8 * 3600)
    tick()
    assert "Nothing was monitored" in api.system_prompt()


def test_a_token_from_a_hosts_probe_is_masked(ticks, add):
    reading = [api.Reading("ok")]
    add(api.Marker("provider", "Provider", lambda: reading[0]))
    tick()
    reading[0] = api.Reading("error", "401 for sk-proj-Ab12Cd34Ef56Gh78Ij90")
    ticks(1)
    assert inbox()[0].body == "Provider: ok → error (401 for ***)"


def test_pruning_leaves_each_inbox_its_newest_notice(ticks, clock):
    tick()
    for version in "23":
        ticks(1, hub_version=version)
    api.mark_read([inbox("user")[-1].pk, *(row.pk for row in inbox())])
    clock.tick(60)
    call_command("envhealth_prune", "--days", "0", verbosity=0)
    assert titles("user")[-1] == "Version changed to 3"


def test_a_server_is_not_given_the_count_of_another(machine, ticks):
    start(machine)
    look()
    for name in ("github", "git", "github"):
        api.report_mcp(2, 3, missing=[name])
        ticks(8, look)
        api.report_mcp(3, 3)
        ticks(8, look)
    assert [incident.occurrence for incident in api.list_incidents()] == [2, 1, 1]


def test_a_recovery_that_waited_for_calm_says_when_it_was(ticks, webhook):
    tick()
    for _ in range(3):
        ticks(1, redis="error")
        ticks(1)
    ticks(6)
    assert "(at 12:30" in webhook.messages[-1]["message"]


def test_a_job_that_has_run_again_is_not_said_to_have_had_no_run_since(ticks):
    job = api.track("sync", every=timedelta(hours=1))
    job.record(None)
    ticks(16)
    job.record(None)
    ticks(1)
    assert ": it runs hourly, and had last run on 2027-01-04 at 12:00." in context()


def test_a_stopped_habitat_is_to_be_started_and_a_suspended_one_resumed(ticks):
    tick()
    for value in ("suspended", "stopped"):
        ticks(1, boot_started_at=value)
    advice = [notice.body.splitlines()[1] for notice in inbox()]
    assert advice == ["Resume it, with `fg` or `kill -CONT`.", "Start it again."]
