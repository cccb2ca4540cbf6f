"""What is said of a restart, on a staged machine."""

import re
import shutil

import pytest
from django.core.management import CommandError, call_command

from envhealth import api
from tests.support.readings import inbox, titles

NO_SIGN = "no sign of a clean stop"


def over():
    """The incidents in a new conversation's prompt."""
    text = api.system_prompt().partition("Over, in the last 7 days:")[2]
    return re.findall(r"(?m)^- (.*)", text.partition("</env_health>")[0])


def test_three_clean_restarts_are_three_info_notices(machine, day, webhook):
    machine.start()
    for minute in ("00", "05", "10"):
        day.tick(f"09:{minute}")
        machine.terminate()
        machine.start()
    day.tick("09:15")
    assert titles() == ["The habitat has restarted"] * 3
    assert inbox()[0].body == "Habitat: started at 09:00 (before that: told to stop)"
    assert {row.severity for row in inbox()} == {"info"}
    assert (api.list_incidents(), webhook.messages) == ([], [])


def test_a_kill_between_two_ticks_is_a_restart_without_a_length(machine, day, webhook):
    machine.start(ticks=True)
    day.tick("09:15")
    day.at("09:17")
    machine.start(ticks=True)
    day.tick("09:17:01")
    assert titles() == [f"The habitat has restarted: {NO_SIGN}"]
    assert inbox()[0].body == "Habitat: started at 09:17"
    assert over() == [f"The habitat restarted on 2027-01-05 at 09:17: {NO_SIGN}."]
    assert webhook.messages == []


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("by_hand", [[], ["12:28"], ["09:19"], ["10:00", "11:00"]])
def test_a_nights_outage_is_the_same_whoever_ticks(
    machine, day, configure, webhook, version, by_hand
):
    configure(VERSION="1")
    machine.start(ticks=True)
    day.tick("09:15")
    machine.stop()
    for time in by_hand:
        day.tick(time)
    day.at("12:30")
    configure(VERSION=version)
    machine.start(ticks=True)
    day.tick("12:30")
    down = "The habitat was down on 2027-01-05 from about 09:15 to 12:30 (3 h 15 min)"
    assert over() == [f"{down}: {NO_SIGN}."]
    assert webhook.titles[-1] == "[habitat-1] The habitat is back after 3 h 15 min"
    assert (
        webhook.lines[-1]
        == f"Habitat: stopped at about 09:15 → started at 12:30 (cause: {NO_SIGN})"
    )
    assert ("Version changed to 2" in titles()[-1]) == (version == "2")


def test_a_stop_and_a_start_three_hours_later_take_the_place_of_the_pause(machine, day, webhook):
    machine.start(ticks=True)
    day.tick("09:15")
    day.at("09:17")
    machine.terminate()
    day.at("12:17")
    machine.start(ticks=True)
    day.tick("12:17")
    assert over() == ["The habitat was away on 2027-01-05 from 09:17 to 12:17 (3 h): told to stop."]
    assert titles() == ["The habitat is back after 3 h"]
    assert webhook.messages == []


def test_full_memory_ends_where_the_outage_begins(machine, day):
    machine.start(ticks=True)
    day.tick("02:05")
    machine.use(4050)
    day.tick("02:10")
    day.tick("02:15")
    day.at("02:29")
    machine.start(ticks=True)
    day.tick("02:29")
    assert over() == [
        "Memory was nearly full on 2027-01-05 from 02:10 to 02:15 (5 min; ≥97% at worst).",
        "The habitat was down on 2027-01-05 from about 02:15 to 02:29 (14 min): "
        "probably out of memory.",
    ]


def test_sleep_is_no_outage_although_the_habitat_restarts_after_it(machine, day):
    machine.start(ticks=True)
    day.tick("01:00")
    machine.has_slept(6 * 3600)
    day.at("07:02")
    machine.start(ticks=True)
    day.tick("07:02")
    assert [(row.key, row.value) for row in api.list_incidents()] == [
        ("boot_started_at", "restarted"),
        ("envhealth.ticks", "paused"),
    ]


def test_a_stop_is_forgotten_if_the_process_still_runs_an_hour_later(machine, day):
    machine.start()
    day.tick("09:00")
    machine.tell_to_stop()
    for time in ("09:15", "09:30", "09:45", "10:00"):
        day.tick(time)
    machine.start()
    day.tick("10:05")
    assert titles() == [f"The habitat has restarted: {NO_SIGN}"]


@pytest.mark.parametrize(("deploys", "expected"), [(False, "frequent"), (True, "normal")])
def test_ten_stops_in_an_hour_on_one_version_are_frequent(
    machine, day, configure, deploys, expected
):
    machine.start()
    day.tick("09:00")
    for number in range(10):
        assert api.environment_status()["markers"]["restarts"] == "normal"
        if deploys and number == 5:
            configure(VERSION="2")
        machine.terminate()
        machine.start()
        result = day.tick(f"09:{5 * number + 5:02}")
    assert result.markers["restarts"] == expected


@pytest.mark.parametrize("is_seen_gone", [False, True])
def test_no_ending_is_given_if_home_was_lost(machine, day, home, is_seen_gone):
    machine.start()
    day.tick("09:00")
    machine.terminate()
    shutil.rmtree(home)
    if is_seen_gone:
        day.tick("09:05")
    day.at("09:07")
    machine.start()
    day.tick("09:10")
    assert [row.cause for row in api.list_incidents()] == [""]


def test_a_process_that_outlives_its_home_still_records_its_stop(machine, day, home):
    machine.start()
    day.tick("09:00")
    shutil.rmtree(home)
    machine.terminate()
    machine.start()
    day.tick("09:05")
    assert inbox()[0].body.endswith("(before that: told to stop)")


def test_an_end_that_is_recorded_after_a_tick_has_found_it_corrects_the_cause(machine, day):
    machine.start()
    day.tick("09:00")
    machine.stop()
    day.tick("09:05")
    machine.exit(3, "Error: no plan")
    day.tick("09:05:01")
    assert [row.cause for row in api.list_incidents()] == ["exit status 3 (Error: no plan)"]


def test_a_long_life_that_no_tick_saw_parts_two_outages(machine, day):
    machine.start()
    day.tick("09:00")
    machine.stop()
    day.tick("09:05")
    day.at("10:00")
    machine.start()
    day.at("18:00")
    machine.crash()
    day.tick("18:05")
    assert over()[0].startswith("The habitat was down on 2027-01-05 from about 09:05 to 10:00")
    assert "not running (since 18:00): crashed with" in api.notification_context().text


def test_the_check_says_that_the_habitat_is_not_running(machine, day):
    machine.start()
    day.tick("09:00")
    machine.stop()
    day.tick("09:05")
    with pytest.raises(CommandError, match=r"^Critical: The habitat is not running\.$"):
        call_command("envhealth_status", "--check", verbosity=0)


@pytest.mark.parametrize("ticks_itself", [False, True])
def test_a_laptops_week_pushes_nothing_and_leaves_room_for_real_trouble(
    machine, day, webhook, ticks_itself
):
    for date in range(5, 12):
        day.at("07:30", date)
        if machine.habitat:
            machine.boot()
        day.at("07:31", date)
        machine.start(ticks=ticks_itself)
        for minute in range(35, 60, 5):
            is_down = date == 5 and minute == 45
            day.tick(f"07:{minute}", date, redis="error" if is_down else "connected")
        day.at("07:58", date)
        machine.terminate()
        if date == 5:
            assert webhook.types == ["failure", "success"]
            webhook.messages.clear()
    assert webhook.messages == []
    assert {row.value for row in api.list_incidents()} == {"error", "away"}
    redis, *nights, _more = over()
    assert redis.startswith("Redis was unavailable")
    assert nights[-1] == (
        "The habitat was away from 2027-01-10 07:58 to 2027-01-11 07:31 "
        "(23 h 33 min; 6 times in 30 days): told to stop; the machine rebooted."
    )


def test_a_start_that_fails_does_not_replace_the_cause_of_the_outage(machine, day):
    machine.start(ticks=True, is_command=True)
    day.tick("02:10")
    day.at("02:12")
    machine.exit(1, "Error: no plan")
    day.tick("02:12")
    day.at("09:00")
    machine.start(ticks=True, is_command=True)
    machine.exit(1, "Error: the port is taken")
    day.tick("09:00:01")
    day.tick("09:02")
    assert "the port is taken" in api.notification_context().text
    machine.start(ticks=True, is_command=True)
    day.tick("09:03")
    assert [row.cause for row in api.list_incidents()] == ["exit status 1 (Error: no plan)"]


def test_new_trouble_is_not_given_the_length_or_the_cause_of_what_came_before(machine, day):
    machine.start(ticks=True, is_command=True)
    day.tick("02:10")
    machine.tell_to_stop()
    machine.exit(-15)
    day.at("09:00")
    machine.start(ticks=True, is_command=True)
    machine.exit(1)
    day.tick("09:00:01")
    assert inbox()[0].body.startswith("Habitat: running → stopped (exit status 1)\n")
    assert "exit status 1. Before that: The habitat was away" in api.notification_context().text
