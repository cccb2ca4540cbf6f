"""Expired prompts go in batches, and never cost the history."""

from datetime import date

import pytest
from django.db.models.signals import post_delete

from envhealth.models import Baseline, Snapshot
from envhealth.tick import database as tick_database
from tests.support.readings import tick


@pytest.fixture
def expired(monkeypatch):
    monkeypatch.setattr(tick_database, "BATCH", 10)

    def make(count, instance=""):
        Snapshot.objects.bulk_create(
            Snapshot(instance=instance, day=date(2020, 1, 1), conversation=n, order=1)
            for n in range(count)
        )

    return make


def test_they_go_without_being_loaded_for_a_hosts_receiver(database, expired, request):
    loaded = []

    def receive(instance, **kwargs):
        loaded.append(instance)

    post_delete.connect(receive)
    request.addfinalizer(lambda: post_delete.disconnect(receive))
    expired(30)
    expired(1, "other")
    tick()
    assert (list(Snapshot.objects.values_list("instance", flat=True)), loaded) == (["other"], [])


def test_what_one_tick_has_no_time_for_is_left_to_the_next(sqlite, expired, clock, monkeypatch):
    delete = tick_database._delete_batch

    def slow(day):
        clock.tick(2)  # of the 3 s that a step has
        return delete(day)

    monkeypatch.setattr(tick_database, "_delete_batch", slow)
    expired(45)
    left = []
    for version in "123":
        tick(hub_version=version)
        left.append(Snapshot.objects.count())
    assert (left, Baseline.objects.count()) == ([25, 5, 0], 3)


@pytest.mark.swallows("statement timeout")
def test_the_history_is_recorded_while_the_delete_fails(postgres, configure):
    configure(TIMEOUT=0.5)
    with postgres.connect() as other, other.transaction():
        other.execute("LOCK envhealth_snapshot")
        tick()
    assert Baseline.objects.count() == 1
