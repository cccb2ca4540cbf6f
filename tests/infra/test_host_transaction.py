"""A failed query of ours leaves the host's transaction as it was."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest
from django.db import Error, connections, transaction

from envhealth import api
from tests.hostapp.models import Line, Thread
from tests.support.readings import tick

TABLES = [
    "envhealth_notification",
    "envhealth_snapshot",
    "envhealth_storedstate",
    "envhealth_message",
]


@contextmanager
def locked(postgres):
    with postgres.connect() as other, other.transaction():
        other.execute(f"LOCK {', '.join(TABLES)} IN ACCESS EXCLUSIVE MODE")
        yield


@contextmanager
def missing(postgres):
    for table in TABLES:
        postgres.sql(f"ALTER TABLE {table} RENAME TO gone_{table}", "habitat")
    try:
        yield
    finally:
        for table in TABLES:
            postgres.sql(f"ALTER TABLE gone_{table} RENAME TO {table}", "habitat")


@pytest.mark.parametrize("fault", [locked, missing])
@pytest.mark.parametrize(
    "render",
    [lambda: api.system_prompt("c"), api.user_activity_stats, api.notification_context],
    ids=["frozen prompt", "activity", "context"],
)
@pytest.mark.swallows("lock timeout", "does not exist")
def test_a_failed_read_keeps_the_hosts_row(postgres, fault, render):
    tick()
    with fault(postgres), transaction.atomic("postgres"):
        with connections["postgres"].cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = '50ms'")
        Thread.objects.using("postgres").create(purpose="chat")
        render()
    assert Thread.objects.using("postgres").count() == 1


@pytest.mark.parametrize(
    "write",
    [lambda: api.notify("T"), lambda: api.mark_read([1]), lambda: api.record_message("c", "user")],
    ids=["notify", "mark", "record"],
)
def test_a_failed_write_keeps_the_hosts_row(postgres, write):
    with missing(postgres), transaction.atomic("postgres"):
        Thread.objects.using("postgres").create(purpose="chat")
        with pytest.raises(Error, match="does not exist"):
            write()
    assert Thread.objects.using("postgres").count() == 1


def failing_section():
    return str(Line.objects.using("postgres").extra(where=["1 / 0 = 1"]).count())


def section_that_hides_its_failure():
    with suppress(Error):
        failing_section()


@pytest.mark.parametrize("ours", ["postgres", "default"])
@pytest.mark.parametrize("part", [failing_section, section_that_hides_its_failure, "source"])
@pytest.mark.swallows("division by zero", "transaction is aborted")
def test_a_failed_query_in_the_hosts_own_code_keeps_its_row(
    postgres, configure, publish, ours, part
):
    source = api.ActivitySource(
        Line.objects.using("postgres").extra(where=["1 / 0 = 1"]), "thread", "sent"
    )
    if part == "source":
        configure(DATABASE=ours, ACTIVITY_SOURCE=publish(source))
    else:
        configure(DATABASE=ours, SECTIONS=[("mine", 1, part)])
    with transaction.atomic("postgres"):
        Thread.objects.using("postgres").create(purpose="chat")
        assert "<env_health>" in api.system_prompt("c")
    assert Thread.objects.using("postgres").count() == 1


def test_the_hosts_lock_timeout_is_left_as_it_was(postgres):
    with transaction.atomic("postgres"), connections["postgres"].cursor() as cursor:
        cursor.execute("SET LOCAL lock_timeout = '7s'")
        api.record_message("c", "user")
        api.system_prompt("c")
        assert cursor.execute("SHOW lock_timeout").fetchone() == ("7s",)


@pytest.mark.swallows("another transaction holds")
def test_a_turn_does_not_wait_for_another_turns_transaction(postgres):
    def turn():
        with transaction.atomic("postgres"):
            return api.system_prompt("c"), api.mark_read(api.notification_context().ids)

    tick()
    api.notify("Look")
    with ThreadPoolExecutor(1) as pool, transaction.atomic("postgres"):
        prompt, marked = turn()
        second = pool.submit(turn)
        pool.submit(connections.close_all)
        assert (second.result(30), marked) == ((prompt, 0), 1)


def test_two_transactions_that_notify_in_opposite_orders_both_commit(postgres):
    meeting = threading.Barrier(2, timeout=30)

    def request(refs):
        with closing(connections["postgres"]), transaction.atomic("postgres"):
            Thread.objects.using("postgres").create(purpose="chat")
            api.notify("First", source_ref=refs[0])
            meeting.wait()
            api.notify("Second", source_ref=refs[1])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(request, ["ab", "ba"]))
    assert Thread.objects.using("postgres").count() == 2
    assert sorted(row.source_ref for row in api.list_notifications()) == ["a", "b"]
