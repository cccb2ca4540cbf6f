"""The database has the whole state, so losing HOME loses nothing, with or without Redis."""

from contextlib import suppress
from unittest import mock

import pytest

from envhealth import api
from envhealth.infra.threads import Budget
from envhealth.markers.processes import ends, registration
from tests.support.backups import wipe
from tests.support.readings import GIB, MIB, tick, tick_probing, titles
from tests.support.servers import end


def test_a_range_and_a_held_change_go_on(database, home):
    for rss in (300, 700, 300, 700):
        tick(rss_band=rss * MIB)
    api.silence(30, "hub_version")
    tick(hub_version="2")
    wipe(home)
    assert tick(hub_version="2").changed_keys == ["hub_version"]
    status = api.environment_status()
    assert (list(status["ranges"]), len(status["held"])) == (["rss_band"], 1)


def test_a_silence_that_no_tick_has_read_goes_on_and_can_be_ended(database, home, webhook):
    tick()
    with api.silence(10, reason="deploy"):
        wipe(home)
        assert (tick(disk_free_band=0).action, webhook.messages) == ("held", [])
        wipe(home)
    assert (tick(disk_free_band=0).action, webhook.types) == ("notified", ["failure"])


def test_a_healthy_small_volume_stays_quiet(postgres, configure, mount, tmp_path, webhook):
    configure(HOME=(home := mount(tmp_path / "small", "size=1000m") / "home"))
    for _ in range(3):
        tick_probing("disk_free_band")
        wipe(home)
    assert (titles(), webhook.messages, api.list_incidents()) == ([], [], [])


def test_a_process_that_has_died_is_not_forgotten(sqlite, home, start):
    start()
    worker = start("worker")
    api.report_mcp(2, 2)
    probed = ["boot_started_at", "mcp_connected", "mcp_servers"]
    tick_probing(*probed)
    end(worker)
    wipe(home)
    assert tick_probing(*probed).changed_keys == ["worker.started_at"]


@pytest.mark.swallows("Read-only")
def test_while_home_is_read_only_the_alarm_is_pushed_once(postgres, webhook, clock):
    def refuse(*arguments, **options):
        raise OSError(30, "Read-only file system")

    tick()
    with mock.patch("tempfile.mkstemp", refuse), mock.patch("tempfile.TemporaryFile", refuse):
        for _ in range(4):
            clock.tick(300)
            assert tick().unsaved == ""
        assert "read_only" in api.notification_context().text
    for _ in range(2):
        tick()
    assert (webhook.types, len(api.list_incidents())) == (["failure", "success"], 1)


def test_the_process_file_of_the_first_release_is_not_read(sqlite, home, start, clock):
    running = start()
    (old,) = registration.read()[""]
    registration.files.write_record("env-health-habitat", old)
    tick_probing("boot_started_at")
    for _ in range(3):
        ends.note_stop(ends.file_of(registration.read()[""][-1]))
        end(running)
        clock.tick(300)
        running = start()
        assert tick_probing("boot_started_at").markers["restarts"] == "normal"
    assert api.list_incidents() == []


@pytest.mark.parametrize("step", range(4, 14, 3))
def test_a_push_is_not_repeated_for_ever_after_the_clock_goes_back(sqlite, webhook, clock, step):
    for free in (6, 0, 6):
        clock.tick(300)
        tick(disk_free_band=free * GIB)
    clock.tick(-3600)
    call, calls = Budget.call, iter(range(100))

    def dying(*arguments):
        if next(calls) >= step:
            raise KeyboardInterrupt
        return call(*arguments)

    tick(disk_free_band=0)
    with mock.patch.object(Budget, "call", dying), suppress(KeyboardInterrupt):
        tick(disk_free_band=0, hub_version="2")
    for _ in range(4):
        clock.tick(300)
        tick(disk_free_band=0)
    assert webhook.types == ["failure", "success", "failure"]


def test_a_hosts_marker_that_is_named_like_a_process_can_be_removed(sqlite, add):
    add(api.Marker("sync.started_at", "Sync", lambda: "stopped"))
    tick()
    add()
    tick()
    assert api.environment_status()["critical"] == []
