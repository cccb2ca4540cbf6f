"""An incident of a call or a job runs from its first evidence to its last."""

import pytest

from envhealth import api
from envhealth.core.state import IncidentState
from envhealth.core.tracked import Tracked
from envhealth.infra import clock as times
from envhealth.markers.calls import rules
from envhealth.markers.calls.markers import of_key, tracked_call
from envhealth.store import upgrade
from envhealth.words import states
from tests.support.readings import inbox, tick


@pytest.fixture
def play(sqlite, clock, at):
    """At a time on 4 January, one call for each letter, of which `x` fails. Then a tick."""

    def play(time, letters="", day="04"):
        clock.move_to(f"2027-01-{day}T{time}+08:00")
        for letter in letters:
            api.track("model").record("Timed out" if letter == "x" else None)
        return tick().markers.get("model.status")

    play("05:00")
    return play


@pytest.fixture
def night(webhook, play):
    play("05:55:10", "xx")
    play("05:55:50", "x")
    play("06:00")


def period(key="model.status"):
    row = api.list_incidents(key)[0]
    return f"{times.local(row.started_at):%d %H:%M} to {times.local(row.ended_at):%d %H:%M}"


def test_three_failures_and_a_quiet_night_are_three_failures(play, night):
    play("14:45", ".")
    assert (
        "3 calls to model failed on 2027-01-04 at about 05:55: Timed out. "
        "The next, at 14:45, succeeded."
    ) in api.system_prompt()


def test_the_public_prompt_has_the_count_and_the_times_but_no_cause(play, night):
    play("14:45", ".")
    told = "3 calls to model failed on 2027-01-04 at about 05:55. The next, at 14:45, succeeded."
    assert told in api.system_prompt(public=True)


def test_the_notice_and_the_push_of_the_recovery_give_no_more(play, night, webhook):
    play("14:45", ".")
    line = "Calls to model: failing → fine (3 calls failed at about 05:55; cause: Timed out)"
    assert inbox()[-1].body == line
    assert webhook.lines[-1] == line


def test_the_push_of_a_recovery_has_the_time_of_the_success(play, night, webhook, clock):
    clock.move_to("2027-01-04T14:42+08:00")
    api.track("model").record(None)
    play("14:45")
    assert "(fine since 14:42; 3 calls failed at about 05:55;" in webhook.lines[-1]


def test_a_turn_in_the_quiet_hours_says_when_the_latest_call_failed(play, night):
    play("06:20", "x")
    play("11:00")
    told = "are failing (since 05:55): Timed out. The latest call failed at 06:20."
    assert told in api.notification_context().text


def test_a_reminder_says_when_the_calls_failed(play, night, webhook):
    play("07:00", "x")
    play("08:00", day="05")
    assert "4 calls failed on 2027-01-04 from 05:55 to 07:00" in webhook.lines[-2]


def test_a_name_that_is_forgotten_failed_only_until_its_last_call(play, night):
    play("12:00", day="13")
    assert period() == "04 05:55 to 04 05:55"


def test_an_earlier_failure_that_was_got_over_is_not_counted(play):
    play("05:10", "x.")
    play("09:00", "xxx")
    assert "3 calls failed at 09:00" in inbox()[-1].body


def test_failures_between_successes_are_all_counted(play):
    play("09:00", "x.")
    play("09:05", "x.x" + ".x" * 20)
    assert "23 calls failed from 09:00 to 09:05" in inbox()[-1].body


def test_the_failures_of_one_alarm_are_not_counted_in_the_next(play):
    play("09:00", "xxx")
    play("09:05", ".....")
    play("09:10", "xxx")
    assert "3 calls failed at 09:10" in inbox()[-1].body


def test_bursts_that_are_joined_have_one_count_and_one_period(play):
    for minute in range(0, 40, 10):
        play(f"09:{minute:02}", "xxx")
        play(f"09:{minute + 5:02}", ".....")
    play("10:30")
    assert len(api.list_incidents()) == 1
    assert (
        "12 calls to model failed on 2027-01-04 from 09:00 to 09:30 (with successes in between; "
        "30 min): Timed out. The next, at 09:35, succeeded."
    ) in api.system_prompt()


def test_an_incident_without_a_count_gives_only_its_start():
    began = 1799013600
    old = IncidentState("id", "model.status", "warning", "failing", began, began + 9 * 3600)
    told = states.past(tracked_call("model", Tracked()), old).text
    assert told == "Calls to model were failing on 2027-01-04 at 06:00."


def test_a_retired_name_is_called_neither_a_call_nor_a_job():
    began = 1799013600
    incident = IncidentState("id", "sync.status", "warning", "failing", began, began, count=2)
    told = states.past(of_key("sync.status"), incident).text
    assert told == "2 attempts at sync failed on 2027-01-04 at 06:00."


def upgraded(**fields):
    document = {"format": 2, "markers": {"os": "linux"}, "observed": {"tracked": {"x": fields}}}
    return upgrade.from_format_2(document).observed.tracked["x"]


def test_failures_from_before_an_upgrade_count_with_those_after_it():
    recent = [(50, False), (100, True), (200, True)]
    stored = upgraded(last_at=200, recent=recent, failing_since=100, error="Timed out")
    known = rules.add(stored, [rules.Outcome(300, "Timed out")], 300)
    assert (known.failures, known.first_failed_at) == (3, 100)


def test_a_run_from_before_an_upgrade_ends_with_its_own_line():
    known = upgraded(running_since=100, has_runs=True)
    assert known.running_since == 100
    assert rules.add(known, [rules.Outcome(200)], 200).running_since is None


def test_a_weekly_job_that_recovers_is_still_recent(sqlite, at, configure):
    configure(JOBS={"backup": "0 3 * * 2"})
    at("05T02:55")
    at("05T03:00", run="The disk is gone")
    at("12T03:05", run="")
    assert "1 run of the job backup failed" in api.system_prompt()


def test_a_key_that_has_worked_since_needs_no_renewing(sqlite, at):
    at("05T03:00")
    api.track("model").record("Refused", 401)
    at("05T03:05")
    api.track("model").record(None)
    at("05T03:10")
    (condition,) = api.environment_status()["conditions"]
    assert (condition["value"], condition["advice"]) == ("failing", "")
