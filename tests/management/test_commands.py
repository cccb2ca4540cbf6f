import itertools
import json
import signal
import threading
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from envhealth.api import mark_read, notify
from envhealth.models import Baseline, Notification
from envhealth.tick import schedule
from tests.support.readings import tick, titles
from tests.support.servers import PASSWORD
from tests.support.site import wait_for_output


def output(*arguments):
    call_command(*arguments, stdout=(stream := StringIO()))
    return stream.getvalue()


def test_the_tick_prints_a_line_or_json_or_nothing(sqlite, configure):
    assert output("envhealth_tick") == "baseline_init: the current values are now the baseline\n"
    assert output("envhealth_tick", "-v0") == ""
    configure(VERSION="2")
    assert output("envhealth_tick", "--dry-run") == "notified: Version changed to 2 (dry run)\n"
    result = json.loads(output("envhealth_tick", "--json"))
    assert list(result) == ["action", "changed_keys", "source_ref", "markers"]
    assert (result["changed_keys"], result["markers"]["hub_version"]) == (["hub_version"], "2")


def test_a_first_baseline_names_what_is_critical(sqlite, redis):
    with redis.stopped():
        assert output("envhealth_tick").endswith("; critical: Redis is unavailable\n")


def test_a_scheduled_tick_logs_a_problem_only_as_it_begins(sqlite, redis, caplog):
    with redis.stopped():
        for _ in range(3):
            output("envhealth_tick", "-v0")
    assert len(caplog.messages) == 1


@pytest.mark.long
def test_status_works_with_the_database_down(postgres, redis, site):
    site.tick()
    assert (
        "Redis key anima:kv:env-health-baseline" in site.run("envhealth_status", "--check").stdout
    )
    with postgres.stopped():
        site.tick()
        result = site.run("envhealth_status", "--check", status=1)
        data = json.loads(site.run("envhealth_status", "--json").stdout)
    assert "Held: PostgreSQL: connected → error" in result.stdout
    assert "Problem: Cannot read postgres: OperationalError" in result.stdout
    assert PASSWORD not in result.stdout
    assert result.stderr == "CommandError: Critical: PostgreSQL is unavailable.\n"
    assert [change["key"] for change in data["held"]] == data["critical"] == ["postgres"]


def test_status_is_in_the_configured_language(sqlite, clock, configure):
    configure(LANGUAGE="zh-hans")
    tick()
    text = output("envhealth_status")
    assert (text.startswith("基线第 1 版"), "距今不到 1 分钟\n" in text) == (True, True)


def test_so_is_the_title_in_the_ticks_line(sqlite, configure):
    configure(LANGUAGE="zh-hans")
    output("envhealth_tick")
    configure(VERSION="7")
    assert output("envhealth_tick").startswith("notified: 版本")


def test_status_says_when_ticks_have_stopped(sqlite, clock):
    with pytest.raises(CommandError, match="No tick has run"):
        output("envhealth_status", "--check")
    tick()
    clock.tick(15 * 60)
    assert "stale" not in output("envhealth_status", "--check")
    clock.tick(5 * 60)
    assert "20 min ago (stale" in output("envhealth_status")
    with pytest.raises(CommandError, match="stale"):
        output("envhealth_status", "--check")


def test_the_loop_outlives_its_idle_connections(postgres, redis, monkeypatch):
    monkeypatch.setattr(schedule, "INTERVAL", 0)
    stop, results, rounds = threading.Event(), [], itertools.count(1)

    def between_ticks(result):
        if next(rounds) == 3:
            stop.set()
        assert titles() == []  # a query on the loop's thread, as a signal receiver would make
        postgres.drop_connections()
        redis.call("CLIENT KILL", "TYPE", "normal")
        results.append((result.action, result.markers["postgres"], result.markers["redis"]))

    schedule.run_loop(
        schedule.TickSchedule.after_first_tick(), lambda: schedule.tick_once(between_ticks), stop
    )
    assert results[1:] == [("quiet", "connected", "connected")] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_loop_ticks_at_once_and_stops_cleanly(sqlite, site, number):
    with site.started([*site.command, "envhealth_tick", "--loop"]) as process:
        wait_for_output(process, "baseline_init")
        process.send_signal(number)
        assert process.wait(30) == 0
    assert process.log.read_text() == "baseline_init: the current values are now the baseline\n"


def test_prune_keeps_what_is_unread_recent_present_or_anothers(database, configure):
    for instance in ("other", ""):
        configure(INSTANCE=instance)
        for version in "123":
            tick(hub_version=version)
    mark_read([row.pk for row in Notification.objects.filter(title__endswith="2")])
    Notification.objects.filter(instance="other").update(read_at=timezone.now())
    for model in (Notification, Baseline):
        model.objects.update(created_at=timezone.now() - timedelta(days=31))
    mark_read([row.pk for row in notify("recent")])

    assert output("envhealth_prune", "--days=30") == (
        "Deleted read notices: 2. Deleted baseline rows: 2. Deleted incidents: 0.\n"
    )
    assert Notification.objects.filter(instance="other").count() == 4
    output("envhealth_prune", "--days=30", "--all-instances")
    assert titles() == ["Version changed to 3", "recent"]
    assert sorted(Baseline.objects.values_list("instance", "revision")) == [("", 3), ("other", 3)]
    with pytest.raises(CommandError, match="--days"):
        output("envhealth_prune", "--days=-1")
