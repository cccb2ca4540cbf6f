import os
import subprocess
import threading
from contextlib import suppress

import pytest

from envhealth import home as files
from tests.support.readings import story, tick, titles


@pytest.fixture
def small_disk(home):
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a tmpfs needs root on Linux")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(folder):
    with (folder / "filler").open("ab", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(4096))


def test_the_reserve_lets_a_full_disk_take_the_baseline_and_a_sqlite_notice(small_disk, site):
    site.tick(ENVHEALTH_VERSION="1")
    fill(small_disk)
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "notified"
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "quiet"
    assert site.run("envhealth_prompt").stdout.count("Version: 1 → 2") == 1

    assert not (small_disk / "env-health-reserve.bin").exists()
    (small_disk / "filler").unlink()
    site.tick(ENVHEALTH_VERSION="2")
    assert (small_disk / "env-health-reserve.bin").exists()


def test_with_nothing_saved_the_notice_is_still_told_and_only_once(small_disk, postgres, site):
    site.tick(ENVHEALTH_VERSION="1")
    (small_disk / "env-health-reserve.bin").unlink()
    fill(small_disk)
    for _ in range(2):
        assert "No space left" in site.fails("envhealth_tick", ENVHEALTH_VERSION="2")
    (small_disk / "filler").unlink()
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "deduped"
    assert story("hub_version") == [("1", "2")]


def test_a_read_only_home_gets_one_line_and_loses_nothing(small_disk, site):
    site.tick(ENVHEALTH_VERSION="1")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert "Read-only file system" in site.fails("envhealth_tick", ENVHEALTH_VERSION="1")
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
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


def test_a_failed_write_leaves_the_old_file_and_no_litter(home, monkeypatch):
    files.write(home / "file", b"old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.close(-1))
    with pytest.raises(OSError, match="Bad file descriptor"):
        files.write(home / "file", b"new")
    assert {file.name: file.read_bytes() for file in home.iterdir()} == {"file": b"old"}
