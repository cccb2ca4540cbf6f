"""Connections that died between two calls, and hosts with a pool or a router."""

import pytest
from django.db import connections

from envhealth import api
from envhealth.models import Notification

CALLS = {
    "context": lambda: "Earlier" in api.notification_context().text,
    "record": lambda: api.record_message("c", "user"),
    "notify": lambda: len(api.notify("Later")) == 2,
    "mark": lambda: api.mark_read([0]) == 1,
}


def earlier():
    Notification.objects.create(id=0, recipient_kind="agent", title="Earlier")


@pytest.fixture
def pool(postgres, monkeypatch):
    connection = connections["postgres"]
    connection.close()
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "pool", {"min_size": 4})
    connection.pool.open(wait=True)
    yield
    connection.close()
    connection.close_pool()


@pytest.mark.parametrize("call", CALLS)
def test_the_first_call_succeeds_after_the_connection_was_killed(postgres, call):
    earlier()
    postgres.drop_connections()
    assert CALLS[call]()


@pytest.mark.parametrize("call", CALLS)
def test_the_first_call_succeeds_after_a_pools_connections_were_killed(postgres, pool, call):
    earlier()
    connections["postgres"].close()
    postgres.drop_connections()
    assert CALLS[call]()


class CatchAll:
    def db_for_read(self, model, **hints):
        return "default"

    db_for_write = db_for_read


def test_a_catch_all_router_does_not_move_our_rows(postgres, settings, clock):
    settings.DATABASE_ROUTERS = [CatchAll()]
    earlier()
    assert all(call() for call in CALLS.values())
    assert "Today: 1 user message, 1 new conversation, 0 continued" in api.system_prompt("c")
