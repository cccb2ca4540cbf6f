"""Rendering while the servers are away."""

import pytest

from envhealth.api import notification_context, notify, system_prompt
from tests.support.readings import tick


@pytest.mark.parametrize("noticed", [True, False])
def test_with_both_servers_stopped_the_agent_still_knows(postgres, redis, noticed):
    tick()
    frozen = system_prompt("c")
    tick(hub_version="2")
    with postgres.stopped(), redis.stopped():
        if noticed:
            tick(hub_version="2")
        text, context = system_prompt("c"), notification_context()
    assert "Version: 2\n" in text
    assert "activity is unavailable" in text
    assert ("PostgreSQL is unavailable" if noticed else "database is unavailable") in context.text
    assert context.ids == []

    if noticed:
        tick(hub_version="2")
    assert system_prompt("c") == frozen


def test_a_server_that_the_last_tick_could_not_reach_is_not_tried(postgres, redis, configure):
    from django.db import connections

    def redis_reads():
        return redis.call("INFO", "commandstats").get("cmdstat_get", {}).get("calls", 0)

    configure(TIMEOUT=0.5)
    tick()
    tried = []
    with postgres.frozen(), redis.frozen():
        tick()
    reads = redis_reads()
    with connections["postgres"].execute_wrapper(lambda *query: tried.append("postgres")):
        assert "PostgreSQL is unavailable" in system_prompt("c")
        assert "Redis is unavailable" in notification_context().text
    assert (tried, redis_reads()) == ([], reads)


def test_a_read_only_database_is_still_read(postgres):
    tick()
    frozen = system_prompt("c")
    notify("Earlier")
    with postgres.read_only():
        postgres.drop_connections()
        assert tick().action == "held"
        assert system_prompt("c") == frozen
        assert "PostgreSQL is unavailable" in system_prompt("new")
        assert "Earlier" in notification_context().text


def test_the_inbox_is_tried_again_once_the_ticks_have_stopped(postgres, clock):
    notify("Waiting")
    with postgres.stopped():
        tick()
    clock.tick(16 * 60)
    assert "Waiting" in notification_context().text
