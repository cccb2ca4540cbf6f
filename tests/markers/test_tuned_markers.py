"""A built-in marker that a host has tuned with `dataclasses.replace`."""

import re
from dataclasses import replace

import pytest

from envhealth import api
from envhealth.markers.registry import Registry
from envhealth.models import Baseline, Incident, Notification, StoredState
from tests.support.backups import wipe
from tests.support.readings import MIB, inbox, tick_probing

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


def play(machine, clock, configure, webhook):
    """A bad day on a small volume, and all that is said of it."""

    def tick(times=1):
        for _ in range(times):
            clock.tick(300)
            api.run_tick()
            said.append(api.notification_context().text)

    said = []
    machine.disk_size, machine.free_disk = 900 * MIB, 890 * MIB
    tick()
    said.append(api.system_prompt())
    for _ in range(4):
        machine.start()
        api.report_mcp(1, 2, missing=["mail"])
        tick()
    for free in range(800, 0, -100):
        machine.free_disk = free * MIB
        tick()
    machine.use(4050)
    tick()
    machine.run_out_of_memory()
    tick()
    configure(VERSION="2")
    machine.start()
    tick(2)
    said += [api.system_prompt(), *(row.title + row.body for row in inbox())]
    said += [push["title"] + push["message"] for push in webhook.messages]
    return [re.sub(r"Unread ids: .*", "", text) for text in said]


def test_other_advice_changes_nothing_else(sqlite, machine, clock, add, configure, webhook, home):
    began = clock()
    configure(VERSION="1")
    expected = play(machine, clock, configure, webhook)

    machine.reset()
    wipe(home)
    webhook.messages.clear()
    for model in (Notification, Incident, Baseline, StoredState):
        model.objects.all().delete()
    clock.move_to(began)
    configure(VERSION="1")
    markers = [api.builtin_marker(key) for key in BUILTIN_KEYS]
    add(
        *(
            replace(marker, advice=f"x {marker.advice} x" if marker.advice else "")
            for marker in markers
        )
    )
    found = play(machine, clock, configure, webhook)

    assert any("x Start it again. x" in text for text in found)
    assert [re.sub(r"(?m)^x (.*) x$", r"\1", text) for text in found] == expected


def test_an_empty_small_volume_is_quiet_with_other_advice(sqlite, machine, add, webhook):
    machine.disk_size, machine.free_disk = 900 * MIB, 890 * MIB
    add(replace(api.builtin_marker("disk_free_band"), advice="Call me."))
    api.run_tick()
    api.run_tick()
    assert webhook.messages == []


def test_a_hosts_own_levels_hold_on_a_small_volume(sqlite, machine, add):
    machine.disk_size, machine.free_disk = 900 * MIB, 890 * MIB
    add(replace(api.builtin_marker("disk_free_band"), level={"<1GiB": "warning"}))
    api.run_tick()
    assert [c["key"] for c in api.environment_status()["conditions"]] == ["disk_free_band"]
