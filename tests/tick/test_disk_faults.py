import os
import subprocess
import threading
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import environment_status
from envhealth.infra import files
from envhealth.markers.disks import storage
from tests.support.readings import MIB, inbox, steps_of, tick, titles


@pytest.fixture
def small_disk(home, mount):
    return mount(home, "size=64m,nr_inodes=40")


def remount(folder, mode):
    subprocess.run(["mount", "-o", f"remount,{mode}", folder], check=True)


def fill(folder):
    with (folder / "filler").open("ab", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(4096))


@pytest.mark.long
def test_the_reserve_lets_a_full_disk_take_the_baseline_and_a_sqlite_notice(small_disk, site):
    site.tick(ENVHEALTH_VERSION="1")
    fill(small_disk)
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "notified"
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "quiet"
    assert site.run("envhealth_prompt").stdout.count("Version changed to 2") == 1

    assert not (small_disk / "env-health-reserve.bin").exists()
    (small_disk / "filler").unlink()
    site.tick(ENVHEALTH_VERSION="2")
    assert (small_disk / "env-health-reserve.bin").exists()


@pytest.mark.long
def test_with_home_full_the_notice_is_still_told_and_only_once(small_disk, postgres, site):
    site.tick(ENVHEALTH_VERSION="1")
    (small_disk / "env-health-reserve.bin").unlink()
    fill(small_disk)
    for _ in range(2):
        assert "No space left" in site.run("envhealth_tick", ENVHEALTH_VERSION="2").stderr
    (small_disk / "filler").unlink()
    assert site.tick(ENVHEALTH_VERSION="2")["changed_keys"] == ["home.disk_use"]
    assert steps_of("home.disk_use") == [("<90%", "≥97%"), ("≥97%", "<90%")]
    assert steps_of("hub_version") == [("1", "2")]


def test_a_read_only_home_gets_one_line_and_loses_nothing(small_disk, site):
    site.tick(ENVHEALTH_VERSION="1")
    remount(small_disk, "ro")
    assert "Read-only file system" in site.fails("envhealth_tick", ENVHEALTH_VERSION="1")
    remount(small_disk, "rw")
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "notified"


@pytest.mark.swallows("FileExistsError")
def test_redis_alone_is_enough_when_home_cannot_be_written(postgres, redis, home, caplog):
    home.write_text("a file")
    assert [tick().action, tick(hub_version="2").action] == ["baseline_init", "notified"]
    assert caplog.messages == [f"Cannot write to {home}: File exists"] * 2


@pytest.mark.swallows("OverrunError")
def test_a_disk_that_hangs_does_not_hold_up_the_notice(postgres, redis, configure, monkeypatch):
    configure(TIMEOUT=1)
    tick()
    release = threading.Event()
    monkeypatch.setattr(files, "write", lambda *arguments: release.wait(60))
    try:
        result = tick(hub_version="2")
    finally:
        release.set()
    assert (result.action, result.unsaved, titles()) == ("notified", "", ["Version changed to 2"])
    assert "no answer within" in environment_status()["problems"][0]


def test_a_failed_write_leaves_the_old_file_and_no_litter(home, monkeypatch):
    files.write(home / "file", b"old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.close(-1))
    with pytest.raises(OSError, match="Bad file descriptor"):
        files.write(home / "file", b"new")
    assert {file.name: file.read_bytes() for file in home.iterdir()} == {"file": b"old"}


def use_all_inodes(folder):
    with suppress(OSError):
        for number in range(100):
            (folder / f"filler-{number}").touch()


def mend(folder):
    remount(folder, "rw")
    for file in folder.glob("filler*"):
        file.unlink()


STORAGE_FAULTS = {
    "HOME has run out of inodes": use_all_inodes,
    "HOME is read-only": lambda folder: remount(folder, "ro"),
}


@pytest.mark.swallows("Read-only file system", "No space left")
@pytest.mark.parametrize("with_redis", [True, False])
@pytest.mark.parametrize("title", STORAGE_FAULTS)
def test_a_home_that_takes_no_file_is_told_and_pushed_once(
    small_disk, postgres, webhook, clock, request, title, with_redis
):
    if with_redis:
        request.getfixturevalue("redis")
    tick()
    STORAGE_FAULTS[title](small_disk)
    for rss in (300, 300, 700, 700, 700):
        clock.tick(1800)
        tick(rss_band=rss * MIB, hub_version=str(rss))
    with pytest.raises(CommandError, match=r"cannot be saved|Critical: HOME"):
        call_command("envhealth_status", "--check", verbosity=0)
    mend(small_disk)
    tick(rss_band=700 * MIB, hub_version="700")

    assert [after == "ok" for _, after in steps_of("home_storage")] == [False, True]
    assert (inbox()[0].severity, title in titles()[0]) == ("critical", True)
    assert [message["type"] for message in webhook.messages] == ["failure", "success"]


@pytest.mark.swallows("Read-only file system")
@pytest.mark.parametrize("has_stamp", [True, False])
def test_with_nothing_to_remember_it_pushes_hourly(
    small_disk, postgres, webhook, clock, monkeypatch, tmp_path, has_stamp
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path if has_stamp else small_disk))
    tick()
    remount(small_disk, "ro")
    clock.tick(600)
    minutes = []
    for minute in range(10, 130, 5):
        assert tick(postgres="error").unsaved
        minutes += [minute] * (len(webhook.messages) - len(minutes))
        clock.tick(300)
    assert minutes == ([10, 70] if has_stamp else [60, 120])


def test_a_full_disk_is_no_fault_of_homes_storage(small_disk):
    fill(small_disk)
    assert (storage.probe().value, storage.why_unwritable()) == ("ok", "the disk is full")
