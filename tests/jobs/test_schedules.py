"""Jobs with a schedule: when they are late, and when they are not."""

import random
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.management import CommandError, call_command

from envhealth import api
from envhealth.core.state import Uptime
from envhealth.core.tracked import Tracked
from envhealth.markers.calls import jobs, outcomes, rules
from tests.admin.paths import BASELINES
from tests.support.backups import renew_home
from tests.support.calls import condition
from tests.support.readings import tick, titles
from tests.support.servers import end, wait_until

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Sydney", "America/Santiago"]


def test_a_weekday_job_alarms_on_the_tuesday_that_it_misses_and_not_at_the_weekend(
    sqlite, configure, at, webhook
):
    configure(JOBS={"backup": "0 3 * * 1-5"})
    values = [at("08T03:01", run=""), at("09T12:00"), at("10T12:00"), at("11T03:01", run="")]
    values += [at("12T04:00"), at("12T04:05"), at("12T12:00")]
    assert (values, webhook.types) == (["ok"] * 5 + ["overdue"] * 2, ["warning"])
    assert (
        condition()["cause"] == "no run at 2027-01-12 03:00; the run before was at 2027-01-11 03:01"
    )


def test_one_that_never_starts_is_overdue_and_then_critical(sqlite, configure, at, settings):
    settings.TIME_ZONE = "America/New_York"  # the schedule is in the machine's zone all the same
    configure(JOBS={"backup": "@daily"})
    levels = []
    for when in ("04T12:00", "05T01:00", "05T01:05", "06T01:00", "06T01:05"):
        at(when)
        levels.append(condition().get("level"))
    assert levels == [None, None, "warning", "warning", "critical"]


@pytest.mark.parametrize(("limit", "late"), [(600, "05T03:15"), (None, "06T04:05")])
def test_one_that_hangs_is_still_running(sqlite, configure, at, clock, limit, late):
    configure(JOBS={"backup": {"schedule": "0 3 * * *", "limit": limit}})
    at("05T03:00")
    with api.track("backup"):
        assert (at("05T03:10"), at(late)) == ("ok", "overdue")
        assert condition()["cause"] == "still running since 2027-01-05 03:00"
    assert tick().markers["backup.status"] == "ok"


def test_runs_that_each_hang_do_not_put_the_limit_off(sqlite, configure, at):
    configure(JOBS={"backup": "0 * * * *"})
    for hour in (3, 4, 5):
        at(f"05T0{hour}:00")
        api.track("backup").__enter__()
    assert at("05T05:05") == "overdue"


def test_one_that_is_killed_is_failing_at_the_next_tick(sqlite, site):
    source = "from envhealth import api; import time\nwith api.track('backup'): time.sleep(99)"
    site.env["ENVHEALTH_JOBS"] = "backup='0 3 * * 1-5'"
    with site.started([*site.command, "shell", "-c", source]) as job:
        wait_until(outcomes.names)
        assert site.tick()["markers"]["backup.status"] == "ok"
        end(job)
    assert site.tick()["markers"]["backup.status"] == "failing"
    assert condition()["cause"] == "its process ended without an outcome"


@pytest.mark.parametrize(("schedule", "is_missed"), [("0 * * * *", False), ("0 3 * * *", True)])
def test_after_a_sleep_a_job_has_its_grace_anew(
    sqlite, configure, clock, monkeypatch, schedule, is_missed
):
    def tick_at(when, asleep):
        clock.move_to(f"2027-01-05T{when}+08:00")
        monkeypatch.setattr(
            "envhealth.markers.processes.system.uptime", lambda: Uptime("b", 99999, asleep)
        )
        return tick().markers["backup.status"]

    configure(JOBS={"backup": schedule})
    tick_at("00:20", 0)
    for when in ("08:20", "08:35", "08:50", "09:05", "09:20"):
        assert tick_at(when, 8 * 3600) == "ok"
        if when == "09:05" and not is_missed:
            api.track("backup").record(None)
    assert (tick_at("09:25", 8 * 3600) == "overdue") == is_missed
    assert ("when the machine slept" in condition().get("cause", "")) == is_missed


def test_ticks_that_are_always_far_apart_still_find_it_overdue(sqlite, configure, clock):
    configure(JOBS={"backup": "0 13 * * *"})
    for _ in range(9):
        clock.tick(1800)
        tick()
    assert condition()["value"] == "overdue"


def test_an_outcome_without_every_leaves_it_a_job(sqlite, at, clock):
    api.track("backup", every=timedelta(days=1)).record("No space")
    assert (at("04T12:05"), at("04T13:00", run="Again"), at("04T15:00")) == ("failing",) * 3
    assert (at("04T16:00", run=""), at("06T16:00")) == ("ok", "overdue")


def test_an_ignored_error_ends_a_run_with_neither_outcome(sqlite, configure, at):
    configure(JOBS={"backup": {"schedule": "0 3 * * *", "limit": timedelta(minutes=1)}})
    at("05T03:00")
    with suppress(KeyError), api.track("backup", ignore=KeyError):
        raise KeyError
    assert at("05T09:00") == "ok"


def test_at_reboot_is_never_late_but_can_fail(sqlite, configure, at):
    configure(JOBS={"backup": "@reboot"})
    assert [at("04T12:00"), at("30T12:00"), at("30T12:05", run="No")] == ["ok", "ok", "failing"]


def test_its_runs_are_shown(sqlite, configure, at, admin_client, capsys):
    configure(JOBS={"backup": "0 3 * * 1-5"})
    at("08T03:01", run="")
    (tool,) = [tool for tool in api.agent_tools() if tool.__name__ == "environment"]
    runs = {"last_run": "2027-01-08T03:01:00+08:00", "next_run": "2027-01-11T03:00:00+08:00"}
    assert tool()["jobs"] == {"backup": runs}
    call_command("envhealth_status")
    for text in (capsys.readouterr().out, admin_client.get(BASELINES).text):
        assert "last run 2027-01-08 03:01 +08:00; next run 2027-01-11 03:00 +08:00" in text


@pytest.mark.swallows("JOBS")
@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"my job": "@daily"}, "'my job', whose name must"),
        ({"x": "61 * * * *"}, "'x', whose schedule must .* minute"),
        ({"x": "* * * * * *"}, "five fields"),
        ({"x": {"grace": 5}}, "whose schedule must"),
        ({"x": {"schedule": "@daily", "time_zone": "Mars"}}, "whose time_zone must"),
        ({"x": {"schedule": "@daily", "grace": -1}}, "whose grace must"),
        ({"x": {"schedule": "@daily", "limit": "soon"}}, "whose limit must"),
        ({"x": {"schedule": "@daily", "timezone": "UTC"}}, "the closest is time_zone"),
    ],
)
def test_a_wrong_entry_is_named_and_costs_only_itself(sqlite, configure, entry, named):
    configure(JOBS=entry | {"backup": "@daily"})
    with pytest.raises(CommandError, match=named):
        call_command("check", tags=["envhealth"])
    assert [key for key in tick().markers if key.endswith(".status")] == ["backup.status"]


@pytest.mark.swallows("JOBS")
def test_its_trouble_outlasts_a_typo_and_ends_when_it_is_removed(sqlite, configure, at):
    values = []
    for entry in ("@daily", "@dayly", "@daily", None):
        configure(JOBS={"backup": entry})
        values.append(at("04T12:00", run=None if values else "No space"))
    assert (values, outcomes.names()) == (["failing"] * 3 + [None], [])


def test_forget_takes_a_retired_name_or_process_and_nothing_else(sqlite, start, configure):
    configure(JOBS={"declared": "@daily"})
    gone, _ = start("gone"), start("worker")
    for name in ("old", "kept"):
        api.track(name, every=timedelta(days=1)).record("No")
    end(gone)
    api.run_tick()
    for key, problem in [("olde", "does not know"), ("worker", "running"), ("declared", "in JOBS")]:
        with pytest.raises(CommandError, match=problem):
            call_command("envhealth_tick", "--forget", "old", key)
    call_command("envhealth_tick", "--forget", "old.status", "gone", verbosity=0)
    keys = {key.partition(".")[0] for key in api.run_tick().markers}
    assert keys & {"old", "gone", "kept", "worker"} == {"kept", "worker"}
    assert ([row.key for row in api.list_incidents() if not row.ended_at], titles()) == (
        ["kept.status"],
        [],
    )


def test_a_tick_without_jobs_does_not_import_cronsim(sqlite, monkeypatch):
    monkeypatch.setitem(sys.modules, "cronsim", None)
    api.track("backup", every=timedelta(days=1)).record(None)
    assert tick().markers["backup.status"] == "ok"


def as_cron_runs(minutes, hours, weekdays, zone, *, is_wild):
    """Debian's rule, written without cronsim. A job with a `*` at the start of its minute or hour
    follows the wall clock. Any other runs once in a repeated hour, and right after a skipped one.
    """
    times = set()
    for day in (date(2027, 1, 2) + timedelta(n) for n in range(365)):
        for hour in hours if day.isoweekday() % 7 in weekdays else ():
            for wall in (datetime.combine(day, time(hour, minute), zone) for minute in minutes):
                first, second = (int(wall.replace(fold=fold).timestamp()) for fold in (0, 1))
                if first <= second:
                    times |= {first, second} if is_wild else {first}
                elif not is_wild:
                    times.add(first - wall.minute * 60)
    return sorted(times)


def random_job(rng):
    minutes = sorted(rng.sample(range(60), rng.randint(1, 2)))
    step, hours = rng.choice([0, 0, 2, 6]), sorted(rng.sample([0, 1, 2, 3, 12, 23], 2))
    weekdays = rng.choice([range(7), range(1, 6), [0], [0, 6]])
    fields = [",".join(map(str, part)) for part in (minutes, hours, weekdays)]
    entry = {
        "schedule": f"{fields[0]} {f'*/{step}' if step else fields[1]} * * {fields[2]}",
        "grace": rng.choice([600, 3600]),
        "time_zone": rng.choice(ZONES),
    }
    hours, zone = range(0, 24, step) if step else hours, ZoneInfo(entry["time_zone"])
    return entry, as_cron_runs(minutes, hours, weekdays, zone, is_wild=bool(step))


def every_six_hours():
    runs = as_cron_runs([0], [0, 6, 12, 18], range(7), ZoneInfo("Europe/Berlin"), is_wild=True)
    return {"schedule": "0 */6 * * *", "grace": 3600, "time_zone": "Europe/Berlin"}, runs


@pytest.mark.long
@pytest.mark.parametrize("seed", range(25))
def test_for_a_year_only_a_dropped_run_is_overdue(configure, seed):
    rng = random.Random(seed)
    entry, runs = random_job(rng) if seed else every_six_hours()
    configure(JOBS={"job": entry})
    schedule, dropped = jobs.declared().schedules["job"], set(rng.sample(runs[:-1], 5))
    # Tick just before each run, which is when it is latest, and just as a dropped run's grace ends.
    ticks = {run - 1 for run in runs} | {run + entry["grace"] + 1 for run in dropped}
    known, reported, pending = Tracked(), set(), [run for run in runs[::-1] if run not in dropped]
    for now in sorted(ticks):
        new = []
        while pending and pending[-1] <= now:
            new.append(rules.Outcome(at := pending.pop(), id=str(at)))
        known, trouble = rules.judge_job(known, rules.add(known, new, now), schedule, now, None)
        if trouble:
            assert known.due_at in dropped, datetime.fromtimestamp(known.due_at, UTC)
            reported |= {run for run in dropped if known.due_at <= run <= now}
    ran = [run for run in runs if run not in dropped]
    owed = {run for run in dropped if not any(0 < r - run <= entry["grace"] + 1 for r in ran)}
    assert owed <= reported


@pytest.mark.parametrize("every", [None, timedelta(days=1)])
def test_a_run_whose_outcome_a_deploy_has_wiped_is_not_missed(
    sqlite, configure, at, clock, webhook, every
):
    configure(JOBS={} if every else {"backup": "0 3 * * *"})
    at("04T02:55")
    clock.move_to("2027-01-04T03:01+08:00")
    api.track("backup", every=every).record(None)
    at("05T03:00")
    clock.tick(30)
    api.track("backup", every=every).record(None)
    renew_home()
    assert ([at("05T03:05"), at("05T12:00")], webhook.messages) == (["ok", "ok"], [])
    assert at("06T12:00") == "overdue"


@pytest.mark.parametrize(
    ("last_tick", "wiped"),
    [("05T02:50", "02:53"), ("05T01:00", "03:30"), ("05T04:05", "04:08")],
    ids=["before it is due", "long after the last tick", "when it is overdue already"],
)
def test_a_wiped_home_excuses_no_other_run(sqlite, configure, at, clock, last_tick, wiped):
    configure(JOBS={"backup": "0 3 * * *"})
    at("04T12:00")
    at(last_tick)
    clock.move_to(f"2027-01-05T{wiped}+08:00")
    renew_home()
    assert at("05T04:10") == "overdue"
