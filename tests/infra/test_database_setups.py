"""A database that answers, but cannot hold the inbox or is not the first of its hosts."""

import time
from contextlib import closing, contextmanager

import pytest
from django.core import checks
from django.db import Error, connections

from envhealth.infra.errors import RefusesWritesError
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import TickConnection
from envhealth.models import Notification
from tests.support.readings import tick
from tests.support.servers import silent_port


def findings(*aliases):
    found = checks.run_checks(tags=["database"], databases=aliases)
    return [message.msg for message in found if message.id == "envhealth.W007"]


def unusable():
    """What a tick would learn: from its probe, or else from its first query."""
    with closing(TickConnection()) as connection:
        if connection.probe() == "not_configured":
            with pytest.raises(Error):
                connection.run(Notification.objects.first, Budget())
        return connection.unusable


@contextmanager
def altered(connection, change, back):
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {change}")
        try:
            yield
        finally:
            cursor.execute(f"ALTER TABLE {back}")


@pytest.mark.parametrize(
    "change",
    [
        ("envhealth_notification RENAME TO away", "away RENAME TO envhealth_notification"),
        ("envhealth_notification RENAME body TO x", "envhealth_notification RENAME x TO body"),
    ],
    ids=["table", "column"],
)
def test_tables_that_are_not_migrated_are_named(database, change, monkeypatch):
    assert findings(database.alias) == []
    with altered(database, *change):
        (text,) = findings(database.alias)
        assert text == f"{unusable()}."
        monkeypatch.setattr("sys.argv", ["manage.py", "migrate"])
        assert findings(database.alias) == []
    remedy = "migrate" if database.alias == "default" else "migrate --database postgres"
    assert text.endswith(f"not migrated; run `{remedy}`.")


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_an_encoding_that_cannot_hold_notices_is_named(postgres, monkeypatch, encoding):
    postgres.sql(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    connections["postgres"].close()
    monkeypatch.setitem(connections["postgres"].settings_dict, "NAME", encoding.lower())
    assert f"encoding is {encoding}" in unusable()
    assert findings("postgres") == [f"{unusable()}."]
    monkeypatch.undo()


def test_no_server_is_reached_unasked(postgres, django_assert_num_queries):
    with django_assert_num_queries(0, connection=connections["postgres"]):
        assert [m for m in checks.run_checks() if m.id.startswith("envhealth")] == []


def test_a_read_only_server_has_a_plain_cause(postgres):
    with postgres.read_only(), pytest.raises(RefusesWritesError, match=r"^it is read-only$"):
        unusable()


@pytest.mark.parametrize(("timeout", "options"), [(3, {}), (30, {"connect_timeout": 2})])
def test_a_first_host_that_hangs_is_passed_over(postgres, configure, monkeypatch, timeout, options):
    configure(TIMEOUT=timeout)
    with silent_port() as hung, monkeypatch.context() as patch:
        given = {
            "HOST": "127.0.0.1,127.0.0.1",
            "PORT": f"{hung},{postgres.port}",
            "OPTIONS": options,
        }
        for name, value in given.items():
            patch.setitem(connections["postgres"].settings_dict, name, value)
        began = time.monotonic()
        assert tick().markers["postgres"] == "connected"
        assert time.monotonic() - began < 10
