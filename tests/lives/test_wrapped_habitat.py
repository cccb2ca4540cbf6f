"""A command under `envhealth_run --habitat` is the habitat, and its death is pushed at once."""

import os
import shutil

import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.markers.processes.habitat import Habitat
from envhealth.tick.register import register
from tests.support.readings import titles
from tests.support.servers import wait_until

DIES = "echo 'Error: listen EADDRINUSE' >&2; exit 1"
CAUSE = "exit status 1 (Error: listen EADDRINUSE)"


def wrapped(site, script, *arguments):
    return [*site.command, "envhealth_run", "--habitat", "--", "sh", "-c", script, *arguments]


def test_a_command_that_dies_and_stays_dead_is_pushed_before_the_wrapper_exits(
    sqlite, site, webhook
):
    site.execute(wrapped(site, DIES), status=1)
    assert webhook.types == ["failure"]
    assert CAUSE in webhook.lines[0]


def test_so_is_one_that_cannot_be_started(sqlite, site, webhook):
    site.run("envhealth_run", "--habitat", "--", "no-such-agent", status=127)
    assert "exit status 127 (no-such-agent: No such file or directory)" in webhook.lines[0]


def test_the_ready_sites_version_is_not_the_commands(sqlite, site):
    site.execute(wrapped(site, DIES), status=1)
    assert api.environment_status()["markers"]["hub_version"] == "not_configured"
    site.execute(wrapped(site, DIES), status=1, ENVHEALTH_VERSION="7")
    assert site.tick()["markers"]["hub_version"] == "7"


@pytest.mark.long
def test_a_crash_at_each_of_twelve_starts_is_a_few_pushes_that_name_the_error(
    sqlite, site, webhook
):
    for _ in range(12):
        site.execute(wrapped(site, DIES), status=1)
    assert 2 <= len(webhook.messages) <= 4
    assert all(CAUSE in message["message"] for message in webhook.messages)
    assert "11 restarts of the habitat" in api.notification_context().text


@pytest.mark.long
def test_a_command_is_the_habitat_beside_serve_until_it_is_forgotten(
    sqlite, site, webhook, tmp_path
):
    script = f'until [ -e "$0" ]; do sleep 0.05; done; {DIES}'
    with site.serving() as first, site.started(wrapped(site, script, tmp_path / "die")) as wrapper:
        wait_until(titles)
        assert "The habitat has started" in titles()[0]
        assert api.list_incidents() == []
        (tmp_path / "die").touch()
        wrapper.wait(30)
        assert webhook.titles[-1].endswith("The habitat has stopped")
        assert CAUSE in webhook.lines[0]
        assert Habitat().pid() != first.pid

    with site.serving() as second:
        assert "The habitat is not running" in site.fails("envhealth_status", "--check")
        site.run("envhealth_tick", "--forget", "boot_started_at")
        assert Habitat().pid() == second.pid
        site.run("envhealth_status", "--check")


def test_a_command_stays_the_habitat_when_home_is_wiped_beside_serve(machine, day, home):
    command = machine.start(is_command=True)
    day.tick("09:00")
    shutil.rmtree(home)
    register("", os.getpid(), stands_in=True)
    day.tick("09:05")
    assert (Habitat().pid(), titles()) == (command.pid, [])
    machine.exit(1)
    assert day.tick("09:10").markers["boot_started_at"] == "stopped"


def test_a_hosts_own_process_takes_over_from_a_command_that_has_ended(machine, day, configure):
    configure(VERSION="1")
    machine.start(is_command=True)
    day.tick("09:00")
    machine.terminate()
    own = machine.start()
    day.tick("09:05")
    assert (Habitat().pid(), titles()) == (own.pid, ["The habitat has restarted"])


def test_a_retired_command_that_was_unstable_leaves_no_trouble(machine, day):
    register("", os.getpid(), stands_in=True)
    machine.start(is_command=True)
    day.tick("09:00")
    for minute in range(5, 35, 10):
        machine.exit(1)
        day.tick(f"09:{minute:02}")
        machine.start(is_command=True)
        day.tick(f"09:{minute + 5}")
    machine.exit(1)
    day.tick("09:35")
    assert api.environment_status()["unstable"] == ["boot_started_at"]
    call_command("envhealth_tick", "--forget", "boot_started_at", verbosity=0)
    assert titles()[-1].endswith("The habitat is now another process")
    assert [row.key for row in api.list_incidents() if row.ended_at is None] == []


@pytest.mark.long
def test_serve_and_then_the_command_start_without_an_alarm(sqlite, site, webhook):
    for mornings in (1, 2):
        with site.serving(), site.started(wrapped(site, "exec sleep 60")) as wrapper:
            wait_until(lambda count=mornings: len(titles()) == count)
            wrapper.terminate()
            wrapper.wait(30)
    assert titles() == ["The habitat has started", "The habitat has restarted"]
    assert webhook.messages == []
