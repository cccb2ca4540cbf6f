"""What a tick tells, and how often."""

import json
import re
import shutil
import subprocess

import pytest
from django.db import IntegrityError, transaction

from envhealth.api import environment_changed, environment_status, run_tick
from envhealth.infra import files
from envhealth.models import Baseline, Notification, StoredState
from envhealth.tick.run import Tick
from tests.hostapp.models import Thread
from tests.support.readings import GIB, KEY, STEADY, inbox, steps_of, tick, titles


@pytest.fixture
def signals():
    received = []

    def receive(**kwargs):
        received.append(kwargs)

    environment_changed.connect(receive)
    yield received
    environment_changed.disconnect(receive)


def test_a_change_is_one_notice_each_for_the_user_and_the_agent(database):
    assert [tick().action, tick().action] == ["baseline_init", "quiet"]
    result = tick(hub_version="2.0", redis="error")

    assert (result.action, result.changed_keys) == ("notified", ["hub_version", "redis"])
    for (row,) in (inbox("user"), inbox("agent")):
        assert row.title == "Redis is unreachable. Version changed to 2.0"
        assert row.body.startswith("Version: 1.0.0 → 2.0\nRedis: not configured → error\nCheck")
        assert (row.severity, row.source_kind, row.read_at) == ("critical", "system", None)
        assert row.source_ref == result.source_ref
        assert row.source_ref.startswith("env-health:hub_version,redis:")
        assert row.payload["markers"] == result.markers
        assert [(c["key"], c["before"], c["after"]) for c in row.payload["changes"]] == [
            ("hub_version", "1.0.0", "2.0"),
            ("redis", "not_configured", "error"),
        ]
    assert tick(hub_version="2.0", redis="error").action == "quiet"


def test_each_redis_outage_is_news(postgres, redis, clock):
    tick()
    for switch in (redis.stop, redis.start) * 2:
        for _ in range(9):
            clock.tick(900)
            tick()
        switch()
        assert tick().action == "notified"
    expected = ["Redis is unreachable", "Redis is back after 2 h 15 min"] * 2
    assert titles("user") == titles("agent") == expected


def test_the_recovery_notice_tells_the_whole_outage(postgres, clock, monkeypatch):
    tick()
    with postgres.stopped(), monkeypatch.context() as patch:
        queries = []
        patch.setattr("envhealth.infra.tick_db.TickConnection.run", lambda *a: queries.append(a))
        clock.tick(300)
        assert tick(disk_free_band=GIB // 2).action == "held"
        clock.tick(1800)
        assert tick().changed_keys == ["disk_free_band", "postgres"]
        assert queries == []
    clock.tick(300)
    assert tick().action == "notified"

    (row,) = inbox()
    assert row.severity == "critical"
    assert row.title == ("PostgreSQL is back after 35 min. Free disk went back to 4-8GiB")
    assert re.sub("OperationalError.*refused", "refused", row.body).splitlines() == [
        "Free disk: 4-8GiB → <1GiB (12:05; 512 MiB left)",
        "Free disk: <1GiB → 4-8GiB (12:35; 6 GiB left)",
        "PostgreSQL: connected → error (12:05; refused)",
        "PostgreSQL: error → connected",
    ]
    history = Baseline.objects.order_by("id").values_list("revision", "source_ref")
    assert list(history) == [(1, ""), *((number, row.source_ref) for number in (2, 3, 4))]


def test_jitter_is_one_notice_and_a_real_fall_is_told_at_once(sqlite):
    actions = [tick(disk_free_band=int(n * GIB)).action for n in (4.1, 3.99, 4.01, 3.98, 4.02, 0.5)]
    assert actions == ["baseline_init", "notified", "quiet", "quiet", "quiet", "notified"]
    assert [(row.severity, row.title) for row in inbox()] == [
        ("info", "Free disk fell to 2-4GiB"),
        ("critical", "Free disk fell to <1GiB"),
    ]


@pytest.mark.long
def test_four_ticks_at_once_make_two_rows(database, redis, site):
    site.tick()
    command, env = (
        [*site.command, "envhealth_tick", "--json"],
        site.env | {"ENVHEALTH_VERSION": "2"},
    )
    ticks = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(4)]
    actions = [json.loads(process.communicate()[0])["action"] for process in ticks]

    assert actions.count("notified") == 1
    assert set(actions) <= {"notified", "quiet", "busy"}
    assert Notification.objects.count() == 2


def test_a_tick_is_busy_while_another_holds_the_lock(sqlite, home, configure):
    tick()
    stored = (home / "env-health-baseline.json").read_bytes()
    with files.lock(home / "env-health.lock"):
        assert tick(hub_version="2").action == "busy"
        configure(INSTANCE="other")
        assert tick().action == "baseline_init"
    assert (home / "env-health-baseline.json").read_bytes() == stored


@pytest.mark.parametrize(
    ("deleted", "action"), [(None, "deduped"), ("agent", "notified")], ids=["both rows", "one row"]
)
def test_a_step_taken_again_creates_only_what_is_missing(
    database, redis, home, tmp_path, signals, deleted, action
):
    tick()
    document = redis.call("GET", KEY)
    shutil.copytree(home, tmp_path / "backup")
    tick(hub_version="2")
    (users,) = inbox("user")
    Notification.objects.filter(recipient_kind=deleted).delete()
    redis.call("SET", KEY, document)
    shutil.copytree(tmp_path / "backup", home, dirs_exist_ok=True)
    StoredState.objects.update(document=document.decode())

    assert tick(hub_version="2").action == action
    assert (inbox("user"), len(inbox("agent")), len(signals)) == ([users], 1, 1)
    assert json.loads(redis.call("GET", KEY))["markers"]["hub_version"] == "2"


def test_the_database_enforces_one_row_per_reference(database):
    for fields in [{}, {}, {"source_ref": "a"}, {"source_ref": "a", "instance": "other"}]:
        Notification.objects.create(recipient_kind="user", **fields)
    with pytest.raises(IntegrityError):
        Notification.objects.create(recipient_kind="user", source_ref="a")


def test_a_change_after_a_reset_is_news(sqlite, configure):
    for _ in range(2):
        configure(VERSION="1")
        assert Tick(reset=True).run().action == "baseline_init"
        configure(VERSION="2")
        assert run_tick().action == "notified"
    assert steps_of("hub_version") == [("1", "2")] * 2


def test_dev_mode_saves_a_restart_without_telling_it(sqlite, configure):
    configure(DEV=True)
    tick()
    assert tick(boot_started_at="later").action == "quiet"
    assert environment_status()["markers"]["boot_started_at"] == "later"
    assert tick(boot_started_at="stopped", hub_version="2").changed_keys == ["hub_version"]


def test_a_dry_run_decides_and_leaves_no_trace(database, redis, home, signals, clock):
    assert run_tick(dry_run=True).action == "baseline_init"
    assert (home.exists(), redis.call("KEYS", "*")) == (False, [])
    tick()
    before = {file: file.read_bytes() for file in home.iterdir()}

    foretold = run_tick(STEADY | {"hub_version": "2"}, dry_run=True)

    assert {file: file.read_bytes() for file in home.iterdir()} == before
    assert (inbox(), signals) == ([], [])
    assert foretold == tick(hub_version="2")


def test_the_signal_fires_once_for_a_held_change_and_a_failing_receiver_harms_nothing(
    sqlite, signals, request
):
    def explode(**kwargs):
        raise RuntimeError

    environment_changed.connect(explode)
    request.addfinalizer(lambda: environment_changed.disconnect(explode))
    tick(postgres="connected")
    assert [tick(postgres="error").action for _ in range(2)] == ["held", "held"]
    assert tick(postgres="connected").action == "notified"

    heard = [(s["severity"], [(c["key"], c["after"]) for c in s["changes"]]) for s in signals]
    assert heard == [("critical", [("postgres", "error")]), ("info", [("postgres", "connected")])]


def test_a_notice_outlives_the_callers_transaction(postgres):
    tick()
    with transaction.atomic("postgres"):
        tick(hub_version="2")
        transaction.set_rollback(True, "postgres")
    assert len(inbox()) == 1


@pytest.mark.django_db
def test_a_tick_works_inside_a_hosts_test_transaction():
    tick()
    assert tick(hub_version="2").action == "notified"
    assert titles() == ["Version changed to 2"]


def test_notices_are_in_the_configured_language(sqlite, configure):
    configure(LANGUAGE="zh-hans")
    tick()
    tick(boot_started_at="stopped")
    assert titles() == ["栖息地已停止"]


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ({"dsik": 1}, "'dsik'"),
        ({"rss_band": "much"}, "must be a number"),
        ({"os": []}, "list"),
        ([1], "must be a dict"),
    ],
)
def test_wrong_readings_are_refused(sqlite, readings, message):
    with pytest.raises(ValueError, match=message):
        run_tick(readings)


def test_a_receivers_failed_query_keeps_the_callers_transaction(postgres, request):
    def receive(**kwargs):
        Baseline.objects.create(revision=1, markers=None)

    environment_changed.connect(receive)
    request.addfinalizer(lambda: environment_changed.disconnect(receive))
    tick()
    with transaction.atomic("postgres"):
        Thread.objects.using("postgres").create(purpose="chat")
        tick(hub_version="2")
    assert Thread.objects.using("postgres").count() == 1
