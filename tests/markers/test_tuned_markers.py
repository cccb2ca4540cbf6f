"""A built-in marker that a host has tuned with `dataclasses.replace`."""

from dataclasses import replace

import pytest

from envhealth import api
from envhealth.markers.registry import Registry
from tests.support.readings import inbox, tick_probing

KEY = "sk-live-abcdefgh12345678"
BUILTIN_KEYS = list(Registry())


def all_that_was_said(webhook):
    notices = [(row.title, row.body, row.payload) for row in inbox()]
    texts = [api.system_prompt(), api.notification_context().text]
    return str([notices, webhook.messages, texts, api.environment_status()])


@pytest.mark.swallows("401 for key")
@pytest.mark.parametrize("key", BUILTIN_KEYS)
def test_the_error_of_a_hosts_probe_is_masked(sqlite, add, webhook, clock, key):
    def probe():
        raise RuntimeError(f"401 for key {KEY}")

    tick_probing(key)
    add(replace(api.builtin_marker(key), probe=probe))
    for _ in range(3):
        clock.tick(600)
        tick_probing(key)
    assert "401 for key ***" in all_that_was_said(webhook)
    assert KEY not in all_that_was_said(webhook)


def test_the_detail_of_a_hosts_probe_is_masked(sqlite, add, webhook):
    tick_probing("redis")
    add(replace(api.builtin_marker("redis"), probe=lambda: api.Reading("error", f"with {KEY}")))
    tick_probing("redis")
    assert "(with ***)" in webhook.lines[0]


@pytest.mark.swallows("no format")
def test_the_error_of_a_hosts_format_is_masked(sqlite, add):
    def fail(number):
        raise RuntimeError(f"no format for {KEY}")

    add(replace(api.builtin_marker("disk_free_band"), format=fail))
    tick_probing()
    assert api.environment_status()["problems"][0].endswith("no format for ***")
