"""Each server fails in each way. The tick exits in time, and the inbox tells the story once."""

import json
import socket
import sys
import time
from contextlib import ExitStack

import pytest

from envhealth.api import environment_status
from tests.support.readings import inbox, steps_of, tick, titles
from tests.support.servers import PASSWORD, wait_until

TIMEOUT = 2
OUTAGE = [("connected", "error"), ("error", "connected")]


@pytest.fixture
def timed_tick(postgres, redis, site):
    """A tick in a new process, from a first baseline on. The bound is the contract, not a speed."""
    site.env |= {"ENVHEALTH_TIMEOUT": str(TIMEOUT), "ENVHEALTH_VERSION": "1"}
    site.tick()

    def run(version, *strike):
        command = [*site.command, "envhealth_tick", "--json"]
        if strike:
            command = [sys.executable, "-m", "tests.support.interrupted", *map(str, strike)]
        began = time.monotonic()
        result = site.execute(command, ENVHEALTH_VERSION=version)
        assert time.monotonic() - began < 4 * TIMEOUT
        assert PASSWORD not in result.stdout + result.stderr
        return json.loads(result.stdout)

    return run


def assert_told_once(timed_tick, **stories):
    assert timed_tick("3")["action"] == "quiet"
    assert {key: steps_of(key) for key in ("postgres", "redis", "hub_version")} == {
        "postgres": [],
        "redis": [],
        "hub_version": [("1", "2"), ("2", "3")],
    } | stories
    assert titles("user") == titles("agent")


def one_quick(first, *others):
    return [first, *(pytest.param(other, marks=pytest.mark.long) for other in others)]


@pytest.mark.parametrize("fault", one_quick("stopped", "frozen", "read_only", "wrong_password"))
def test_postgres_fails(postgres, timed_tick, fault):
    with getattr(postgres, fault)():
        for _ in range(2):
            result = timed_tick("2")
            assert (result["action"], result["markers"]["postgres"]) == ("held", "error")
            assert result["markers"]["redis"] == "connected"
    assert timed_tick("3")["action"] == "notified"
    assert len(inbox()) == 1
    assert_told_once(timed_tick, postgres=OUTAGE)


@pytest.mark.parametrize(
    "fault", one_quick("stopped", "frozen", "read_only", "wrong_password", "out_of_memory")
)
def test_redis_fails(redis, timed_tick, fault):
    with getattr(redis, fault)():
        result = timed_tick("2")
        assert (result["action"], result["markers"]["redis"]) == ("notified", "error")
        assert result["markers"]["postgres"] == "connected"
    assert timed_tick("3")["action"] == "notified"
    assert_told_once(timed_tick, redis=OUTAGE)


@pytest.mark.long
def test_postgres_freezes_after_its_probe(postgres, timed_tick):
    try:
        result = timed_tick("2", "database", postgres.process.pid)
    finally:
        postgres.thaw()
    assert (result["action"], result["markers"]["postgres"]) == ("held", "connected")
    assert timed_tick("3")["action"] == "notified"
    assert_told_once(timed_tick)


@pytest.mark.long
def test_redis_freezes_after_its_probe(redis, timed_tick):
    try:
        assert timed_tick("2", "redis", redis.process.pid)["action"] == "notified"
    finally:
        redis.thaw()
    assert timed_tick("3")["action"] == "notified"
    assert_told_once(timed_tick)


@pytest.mark.long
def test_the_notifications_table_is_locked(postgres, timed_tick):
    with postgres.inbox_locked():
        assert [timed_tick("2")["action"] for _ in range(2)] == ["held", "held"]
        assert postgres.sql("SELECT pid FROM pg_locks WHERE NOT granted") == []
    assert timed_tick("3")["action"] == "notified"
    assert_told_once(timed_tick)


@pytest.mark.long
def test_everything_hangs_at_once(postgres, redis, webhook, timed_tick):
    webhook.mood = "hangs"
    with postgres.frozen(), redis.frozen():
        assert timed_tick("2")["changed_keys"] == ["hub_version", "postgres", "redis"]
    webhook.mood = "takes"
    timed_tick("3")
    assert_told_once(timed_tick, postgres=OUTAGE, redis=OUTAGE)
    assert ["error → connected" in line for line in webhook.lines] == [True, True]


@pytest.mark.long
@pytest.mark.parametrize(
    ("variable", "url", "key"),
    [
        ("DATABASE_URL", "postgres://u:p@127.0.0.1:{}/x", "postgres"),
        ("REDIS_URL", "redis://127.0.0.1:{}", "redis"),
    ],
)
def test_a_server_accepts_and_never_answers(site, timed_tick, variable, url, key):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.env[variable] = url.format(silent.getsockname()[1])
        markers = timed_tick("1")["markers"]
    assert [name for name, value in markers.items() if value == "error"] == [key]
    assert markers["hostname"] == socket.gethostname()


def test_a_write_that_was_given_up_does_not_commit_after_the_thaw(postgres, configure, monkeypatch):
    from envhealth.store import inbox as rows

    configure(TIMEOUT=1)
    tick()
    with ExitStack() as stack, monkeypatch.context() as patch:
        create = rows.create

        def create_and_freeze(*args, **kwargs):
            created = create(*args, **kwargs)
            stack.enter_context(postgres.frozen())
            return created

        patch.setattr(rows, "create", create_and_freeze)
        assert tick(hub_version="2").action == "held"
    busy = "SELECT 1 FROM pg_stat_activity WHERE datname = 'habitat' AND xact_start IS NOT NULL"
    wait_until(lambda: not postgres.sql(busy))
    tick(hub_version="3")
    assert steps_of("hub_version") == [("1.0.0", "2"), ("2", "3")]


@pytest.mark.long
def test_a_locked_sqlite_file_holds_the_notice(sqlite, site):
    import sqlite3
    from contextlib import closing

    site.env["ENVHEALTH_TIMEOUT"] = str(TIMEOUT)
    site.tick(ENVHEALTH_VERSION="1")
    with closing(sqlite3.connect(site.env["DATABASE_URL"].removeprefix("sqlite:///"))) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert site.tick(ENVHEALTH_VERSION="2")["action"] == "held"
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "notified"
    assert steps_of("hub_version") == [("1", "2")]


def test_the_clock_is_stepped_back_during_an_outage(postgres, redis, clock):
    tick()
    with postgres.stopped(), redis.stopped():
        clock.tick(300)
        tick()
    clock.tick(-86400)
    assert [tick().action, tick().action] == ["notified", "quiet"]
    assert steps_of("postgres") == steps_of("redis") == OUTAGE
    assert titles() == ["PostgreSQL is back. Redis is back"]
    assert environment_status()["last_tick"] == "2027-01-03T12:05:00+08:00"


@pytest.mark.parametrize("server", ["postgres", "redis"])
def test_a_warm_process_finds_that_new_connections_are_refused(postgres, redis, request, server):
    tick()
    with request.getfixturevalue(server).wrong_password():
        assert tick().markers[server] == "error"
