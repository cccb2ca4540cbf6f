"""Whichever store is lost or restored, the next tick makes the inbox's last word true."""

import json

import pytest
from django.core.management import call_command
from django.db import connections

from envhealth import api
from tests.support import backups
from tests.support.readings import GIB, MIB, inbox, steps_of, tick, titles


def test_with_a_fresh_home_at_each_tick_the_database_has_the_baseline(
    postgres, home, webhook, clock
):
    actions = []
    for readings in ({}, {}, {"disk_free_band": 0}, {"disk_free_band": 0}, {}, {}):
        clock.tick(300)
        actions.append(tick(**readings).action)
        backups.wipe(home)

    assert actions == ["baseline_init", "quiet", "notified", "quiet", "notified", "quiet"]
    assert steps_of("disk_free_band") == [("4-8GiB", "<1GiB"), ("<1GiB", "4-8GiB")]
    assert "lasted 10 min" in inbox()[1].body
    assert [message["type"] for message in webhook.messages] == ["failure", "success"]
    assert api.environment_status()["markers"] == {}  # the status needs no database


@pytest.mark.parametrize("with_redis", [True, False])
def test_a_redeploy_with_a_new_home_host_and_version_is_one_notice(
    postgres, home, request, with_redis
):
    if with_redis:
        request.getfixturevalue("redis")
    tick()
    backups.wipe(home)
    for _ in range(2):
        tick(hostname="habitat-2", hub_version="2")
    assert titles() == ["Host changed to habitat-2. Version changed to 2"]


def test_a_deploy_on_a_fresh_home_during_a_database_outage_is_told_afterwards(postgres, home):
    tick()
    backups.wipe(home)
    with postgres.stopped():
        assert tick(hub_version="2").action == "baseline_init"
    assert tick(hub_version="2").changed_keys == ["hub_version"]


@pytest.mark.parametrize("earlier_notices", [True, False])
def test_a_restored_inbox_is_told_again_and_nobody_else_is(database, webhook, earlier_notices):
    tick(disk_free_band=9 * GIB)
    if earlier_notices:
        tick(disk_free_band=3 * GIB)
        tick(disk_free_band=9 * GIB)
    restore = backups.of_database()
    tick(disk_free_band=0, hub_version="2")
    restore()

    actions = [tick(disk_free_band=0, hub_version="2").action for _ in range(2)]
    assert actions == ["notified", "quiet"]
    assert titles()[-1] == "Free disk fell to <1GiB. Version changed to 2"
    assert len(webhook.messages) == 1


def test_a_restore_keeps_the_story_of_its_own_outage(postgres):
    tick()
    restore = backups.of_database()
    tick(hub_version="2")
    with postgres.stopped():
        tick(hub_version="2")
    connections["postgres"].close()
    restore()
    assert tick(hub_version="2").changed_keys == ["hub_version", "postgres"]


def test_a_restored_inbox_that_has_lost_the_range_hears_of_moves_again(sqlite):
    tick()
    tick(rss_band=700 * MIB)
    restore = backups.of_database()
    for rss in (300, 700):
        tick(rss_band=rss * MIB)
    restore()
    assert [tick(rss_band=rss * MIB).action for rss in (700, 300)] == ["quiet", "notified"]


def test_a_recovery_is_told_when_home_was_wiped_while_redis_was_down(
    postgres, redis, home, webhook
):
    tick()
    as_it_was = backups.of_redis(redis)
    with redis.stopped():
        tick()
        backups.wipe(home)
        assert tick().action == "quiet"
    as_it_was()
    assert tick().changed_keys == ["redis"]
    assert [message["type"] for message in webhook.messages] == ["failure", "success"]


def test_a_new_critical_is_no_duplicate_of_one_told_from_the_same_old_state(postgres, redis, home):
    tick()
    older = backups.of_redis(redis)
    tick(disk_free_band=0)
    tick()
    backups.wipe(home)
    older()
    assert tick(disk_free_band=0).action == "notified"
    assert [after for _, after in steps_of("disk_free_band")] == ["<1GiB", "4-8GiB", "<1GiB"]


def test_an_older_state_repeats_nothing_that_the_inbox_has(sqlite, home):
    tick(postgres="connected")
    tick(postgres="error")
    older = backups.of_home(home)
    for version in "23":
        tick(postgres="connected", hub_version=version)
    older()
    assert tick(postgres="connected", hub_version="3").action == "quiet"


def test_neither_pruning_nor_a_reset_looks_like_a_restore(sqlite, site):
    for rss in (300, 700, 300, 700, 300):
        tick(rss_band=rss * MIB)
    api.mark_read([row.pk for row in inbox("user") + inbox("agent")])
    call_command("envhealth_prune", "--days=0", verbosity=0)
    assert [tick(rss_band=rss * MIB).action for rss in (300, 700)] == ["quiet", "quiet"]

    tick(hub_version="2")
    call_command("envhealth_tick", "--reset", verbosity=0)
    assert [api.run_tick().action for _ in range(2)] == ["quiet", "quiet"]


def test_freeanimas_start_time_is_read_in_its_zone(sqlite, home, configure):
    configure(TIME_ZONE="UTC")
    home.mkdir()
    flat = {"boot_started_at": "2027-01-04T07:00:00"}
    (home / "env-health-baseline.json").write_text(json.dumps(flat))
    assert tick(boot_started_at="2027-01-03T23:00:00+00:00").action == "quiet"


def test_pruning_does_not_make_an_old_unread_notice_the_last_word(sqlite):
    for version in "123":
        tick(hub_version=version)
    api.mark_read([inbox(recipient)[-1].pk for recipient in ("user", "agent")])
    call_command("envhealth_prune", "--days=0", verbosity=0)
    assert tick(hub_version="3").action == "quiet"


def test_a_fresh_home_pushes_no_recovery_of_trouble_that_stands(sqlite, home, webhook, clock):
    for readings in ({}, {"disk_free_band": 0}, {"disk_free_band": 0}, {"disk_free_band": 0}):
        clock.tick(300)
        tick(**readings)
        backups.wipe(home)
    assert webhook.types == ["failure"]
    tick()
    (incident,) = api.list_incidents()
    assert (incident.ended_at - incident.started_at).seconds == 600
    assert webhook.types == ["failure", "success"]


@pytest.mark.parametrize("earlier_notices", [True, False])
def test_trouble_from_a_silence_is_reported_after_a_deploy_wipes_home(
    sqlite, home, webhook, clock, earlier_notices
):
    tick()
    api.silence(30, ["disk_free_band"])
    readings = {"disk_free_band": 0, "hub_version": "2" if earlier_notices else "1.0.0"}
    tick(**readings)
    backups.wipe(home)
    assert tick(**readings).action == "held"
    api.end_silence()
    assert [tick(**readings).action for _ in range(2)] == ["notified", "quiet"]
    assert (titles()[-1], webhook.types) == ("Free disk fell to <1GiB", ["failure"])


def test_the_recovery_of_postgres_is_pushed_though_home_was_wiped_meanwhile(
    postgres, home, webhook
):
    tick()
    with postgres.stopped():
        tick()
        backups.wipe(home)
        tick()
    tick()
    assert webhook.types == ["failure", "success"]


def test_trouble_that_lasts_through_an_outage_and_a_wipe_is_one_incident(postgres, home, clock):
    tick()
    tick(disk_free_band=0)
    with postgres.stopped():
        backups.wipe(home)
        clock.tick(300)
        tick(disk_free_band=0)
    clock.tick(300)
    tick(disk_free_band=0)
    (incident,) = api.list_incidents("disk_free_band")
    assert (incident.started_at.minute, incident.ended_at) == (0, None)


@pytest.mark.swallows("it is read-only")
def test_the_state_is_read_from_a_database_that_refuses_writes(postgres, home):
    tick()
    api.silence(60, keys=["postgres"])
    connection = connections["postgres"]
    alter = f'ALTER DATABASE "{connection.settings_dict["NAME"]}"'
    with connection.cursor() as cursor:
        cursor.execute(f"{alter} SET default_transaction_read_only = on")
        try:
            backups.wipe(home)
            assert tick().action == "held"
        finally:
            cursor.execute(f"{alter} RESET default_transaction_read_only")
    assert len(api.environment_status()["silences"]) == 1


@pytest.mark.swallows("it refused")
@pytest.mark.parametrize("was_sent", [True, False])
@pytest.mark.parametrize("now_full", [True, False])
def test_after_home_is_restored_the_latest_push_is_true(
    sqlite, home, webhook, clock, was_sent, now_full
):
    tick()
    webhook.mood = "takes" if was_sent else "refuses"
    tick(disk_free_band=0)
    restore, webhook.mood = backups.of_home(home), "takes"
    clock.tick(300)
    tick()
    restore()
    clock.tick(300)
    tick(disk_free_band=0 if now_full else 6 * GIB)

    assert webhook.types == ["failure"] * was_sent + ["success"] + ["failure"] * now_full
    assert [row.ended_at is None for row in api.list_incidents()] == [True] * now_full + [False]


def test_a_restored_database_gets_its_incidents_back(database):
    tick()
    restore = backups.of_database()
    tick(redis="error")
    tick(disk_free_band=0)
    restore()
    tick(disk_free_band=0)
    found = {row.key: row.ended_at is None for row in api.list_incidents()}
    assert found == {"redis": False, "disk_free_band": True}
