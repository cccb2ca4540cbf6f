"""A failed query of ours leaves the host's transaction as it was."""

from contextlib import contextmanager

import pytest
from django.db import connections, transaction

from envhealth import api
from tests.hostapp.models import Thread
from tests.support.readings import tick

TABLES = ["envhealth_notification", "envhealth_snapshot", "envhealth_tally"]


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
