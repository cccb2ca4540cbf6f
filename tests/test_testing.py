"""`envhealth.testing.isolated`, as a host's tests use it."""

import asyncio
import logging.handlers
import os
import unittest
from contextlib import nullcontext

import pytest
from django.db import transaction
from django.test import override_settings

from envhealth import api
from envhealth.conf import conf
from envhealth.models import Notification
from envhealth.testing import isolated
from tests.support.readings import KEY, tick


def test_nothing_real_is_touched_and_the_pushes_are_collected(
    sqlite, redis, webhook, configure, home, settings
):
    configure(HEARTBEAT_URL=f"http://127.0.0.1:{webhook.server_port}/")
    with isolated() as isolation, override_settings(ENVHEALTH=dict(settings.ENVHEALTH)):
        tick()
        api.notify("Look", push=True)
        tick(disk_free_band=0)
        temporary = conf.home
        assert api.environment_status()["stored_in"] == "file"

    alarm, notice = isolation.pushes
    assert (alarm.title, alarm.severity) == (
        "[habitat-1] Free disk fell to <1GiB",
        "critical",
    )
    assert (notice.body, notice.severity) == ("Look", "info")
    assert (webhook.messages, webhook.fetches, redis.call("GET", KEY)) == ([], [], None)
    assert (home.exists(), temporary.exists(), conf.home) == (False, False, home)


def test_as_a_decorator_it_gives_each_call_a_new_home(home):
    async def later():
        return conf.home

    decorated = isolated()(lambda: conf.home)
    assert len({home, decorated(), decorated(), asyncio.run(isolated()(later)())}) == 4


@pytest.mark.usefixtures("postgres")
def test_a_tick_rolls_back_with_the_hosts_test_case():
    with transaction.atomic("postgres"), isolated():
        tick()
        assert tick(hub_version="2").action == "notified"
        transaction.set_rollback(True, "postgres")
    assert not Notification.objects.exists()


def test_on_a_class_it_also_covers_the_class_set_up(home):
    homes = []

    @isolated()
    class Case(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            homes.append(conf.home)

        def test(self):
            homes.append(conf.home)

    result = unittest.TestSuite([Case("test")]).run(unittest.TestResult())
    assert (result.wasSuccessful(), len({home, *homes}), conf.home) == (True, 3, home)


def test_a_hosts_log_of_changes_gets_nothing(sqlite, monkeypatch):
    handler = logging.handlers.BufferingHandler(10)
    monkeypatch.setattr(logging.getLogger("envhealth.changes"), "handlers", [handler])
    for context, records in [(isolated(), 0), (nullcontext(), 1)]:
        with context:
            tick()
            tick(disk_free_band=0)
        assert len(handler.buffer) == records


def test_it_passes_to_the_processes_that_are_started_inside_it(site, home):
    def home_of_a_child():
        source = "from envhealth.conf import conf; print(conf.home)"
        return site.run("shell", "-v0", "-c", source, **os.environ | site.env).stdout.strip()

    site.env["DJANGO_SETTINGS_MODULE"] = "habitat_site.settings"
    with isolated():
        assert home_of_a_child() == str(conf.home)
    assert home_of_a_child() == str(home)
