"""DISKS, and a HOME on a small volume. The volumes are real."""

import os
import threading
from types import SimpleNamespace

import psutil
import pytest

from envhealth import api
from envhealth.markers.disks import storage
from tests.support.readings import MIB, inbox, tick, tick_probing, titles


def use(folder, mebibytes):
    with (folder / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, int(mebibytes * MIB) or 1)


@pytest.fixture
def media(mount, tmp_path, configure):
    configure(DISKS={"media": (folder := mount(tmp_path / "my media", "size=100m"))})
    return folder


def test_a_second_disk_has_levels_and_its_notices_name_the_path(sqlite, media, webhook):
    for mebibytes in (0, 92, 98, 10):
        use(media, mebibytes)
        tick()
    assert [(row.severity, row.title) for row in inbox()] == [
        ("warning", "The disk media is low on space"),
        ("critical", "The disk media is almost full"),
        ("info", "The disk media is fine again"),
    ]
    assert f"8 MiB left on {media}" in inbox()[0].body
    assert webhook.types == ["warning", "failure", "success"]


@pytest.mark.long
def test_a_small_disk_has_an_outlook_that_ends_with_the_fall(sqlite, media, clock):
    for step in [*range(10), *[9] * 40]:
        clock.tick(300)
        use(media, 5 * step)
        tick()
    filling, steady = titles()
    assert filling == "The disk media is filling"
    assert f"MiB an hour, full in about 1 h 10 min; on {media}" in inbox()[0].body
    assert steady == "The disk media is no longer filling"


def test_an_empty_small_home_is_healthy_and_a_full_one_is_critical(sqlite, mount, home, webhook):
    mount(home, "size=100m")
    for _ in range(2):
        markers = tick_probing("disk_free_band").markers
    assert (markers["disk_free_band"], markers["home.disk_use"]) == ("<1GiB", "<90%")
    assert (api.environment_status()["conditions"], webhook.messages) == ([], [])
    use(home, 97)
    assert tick_probing("disk_free_band").critical == {"home.disk_use": "The disk is almost full"}
    assert (webhook.types, str(home) in webhook.lines[0]) == (["failure"], True)


@pytest.mark.swallows("No such file", "OverrunError")
@pytest.mark.parametrize("fault", ["is missing", "hangs"])
def test_a_disk_that_cannot_be_read_is_reported_and_costs_no_other_notice(
    sqlite, configure, tmp_path, monkeypatch, clock, fault
):
    folder, released, usage = tmp_path / "media", threading.Event(), psutil.disk_usage
    folder.mkdir()
    configure(DISKS={"media": folder})
    tick()
    folder.rmdir()
    if fault == "hangs":
        configure(TIMEOUT=1)
        monkeypatch.setattr(psutil, "disk_usage", lambda path: released.wait(30) and usage(path))
    assert tick(hub_version="2").changed_keys == ["hub_version", "media.disk_use"]
    clock.tick(900)
    tick(hub_version="2")
    released.set()
    (condition,) = api.environment_status()["conditions"]
    assert condition["cause"].startswith("no answer" if fault == "hangs" else f"{folder}: No such")


@pytest.mark.swallows("DISKS")
@pytest.mark.parametrize("entry", [{"a b": "/"}, {"home": "/"}, {"x": "srv"}, {"x": 5}, {5: "/"}])
def test_a_wrong_entry_is_named_and_costs_no_other_marker(sqlite, configure, tmp_path, entry):
    configure(DISKS=entry | {"good": tmp_path})
    tick()
    result = tick(hub_version="2")
    (problem,) = api.environment_status()["problems"]
    assert (result.action, "good.disk_use" in result.markers) == ("notified", True)
    assert problem.startswith('ENVHEALTH["DISKS"]')
    assert repr(next(iter(entry))) in problem


def test_cephfs_does_not_count_its_free_inodes(monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_files=900, f_favail=-1))
    assert storage.probe().value == "ok"


@pytest.mark.swallows("No such file")
def test_a_missing_disk_does_not_get_the_advice_for_a_full_one(
    sqlite, configure, tmp_path, clock, webhook
):
    configure(DISKS={"media": tmp_path / "gone"})
    for _ in range(4):
        tick()
        clock.tick(300)
    assert webhook.lines[1:] == ["Fix what keeps it from being read."]
    assert "Disk use of media cannot be read (since" in api.system_prompt()
