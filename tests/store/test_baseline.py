"""Where the baseline lives, and what happens when a copy is lost or damaged."""

import json
import os
import stat

import pytest

from envhealth.api import environment_status
from envhealth.infra.errors import EnvhealthError
from tests.support.readings import KEY, steps_of, tick

FLAT = {"hostname": "habitat-1", "hub_version": "0.9", "mcp_connected": 3, "mood": {"a": 1}}


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "env-health-baseline.json"


def test_redis_holds_plain_json_under_the_exact_key(sqlite, redis, file, configure):
    tick()
    configure(INSTANCE="east")
    tick()
    assert sorted(redis.call("KEYS", f"{KEY}*")) == [KEY.encode(), f"{KEY}:east".encode()]
    document = json.loads(redis.call("GET", KEY))
    assert (document["format"], document["markers"]["redis"]) == (3, "connected")
    assert (redis.call("TTL", KEY), file.exists()) == (-1, False)


def test_files_are_private(sqlite, home):
    tick()
    assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}


def test_a_new_process_remembers_without_redis(postgres, redis, site):
    site.tick()
    with redis.stopped():
        result = site.tick()
    assert (result["action"], result["changed_keys"]) == ("notified", ["redis"])


def test_an_emptied_redis_swallows_nothing(postgres, redis):
    tick()
    redis.call("FLUSHALL")
    assert tick(hub_version="2").changed_keys == ["hub_version"]
    assert json.loads(redis.call("GET", KEY))["markers"]["hub_version"] == "2"


def test_redis_that_is_out_of_memory_is_an_error(postgres, redis, file):
    tick()
    with redis.out_of_memory():
        assert redis.call("PING")
        assert tick().markers["redis"] == "error"
        assert json.loads(file.read_text())["markers"]["redis"] == "error"
        assert environment_status()["stored_in"] == "file"
    tick()
    assert (file.exists(), environment_status()["stored_in"]) == (False, "redis")


def test_the_file_moves_to_redis_only_once_that_can_be_written(sqlite, redis, file, configure):
    configure(CACHE=None)
    tick()
    configure(CACHE="default")
    with redis.read_only():
        tick()
    assert (file.exists(), redis.call("GET", KEY)) == (True, None)
    tick()
    assert not file.exists()
    configure(CACHE=None)
    tick()
    assert [after for _, after in steps_of("redis")] == ["error", "connected", "not_configured"]


def test_an_old_file_does_not_replace_a_newer_key_whatever_the_clock(sqlite, redis, file, clock):
    tick()
    old = redis.call("GET", KEY)
    clock.tick(-86400)
    tick(hub_version="2")
    (file.parent / "env-health-mirror.json").unlink()
    file.write_bytes(old)
    assert tick(hub_version="2").action == "quiet"
    assert not file.exists()


@pytest.mark.parametrize("place", ["file", "key"])
def test_freeanimas_flat_form_is_read_and_is_older_than_ours(sqlite, redis, file, place):
    def plant():
        text = json.dumps(FLAT)
        file.write_text(text) if place == "file" else redis.call("SET", KEY, text)

    plant()
    assert tick().changed_keys == ["hub_version"]
    assert steps_of("hub_version") == [("0.9", "1.0.0")]
    plant()
    assert tick().action == "quiet"
    assert (file.exists(), json.loads(redis.call("GET", KEY))["format"]) == (False, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig"])
def test_a_file_saved_by_an_editor_reads_like_a_clean_one(sqlite, file, encoding):
    tick()
    text = json.dumps(json.loads(file.read_text()), indent=2, ensure_ascii=False)
    file.write_text(text, encoding, newline="\r\n")
    assert tick(hub_version="2").changed_keys == ["hub_version"]


@pytest.mark.parametrize("length", [0, 40])
@pytest.mark.parametrize("spare", [False, True])
def test_a_cut_file_is_set_aside(sqlite, redis, file, configure, caplog, length, spare):
    configure(CACHE="default" if spare else None)
    tick()
    damaged = (redis.call("GET", KEY) or file.read_bytes())[:length]
    file.write_bytes(damaged)

    assert tick(hub_version="2").action == "notified"  # from the spare copy, or the history
    (aside,) = file.parent.glob("*.corrupt-*")
    assert aside.read_bytes() == damaged
    (line,) = caplog.messages
    assert "corrupt" in line
    assert aside.name in line
    assert environment_status()["problems"] == [line]


@pytest.mark.parametrize("command", [("SET", KEY, b"\x80\x04pickle"), ("LPUSH", KEY, "a list")])
def test_a_corrupt_key_is_reported_and_rewritten(sqlite, redis, caplog, command):
    tick()
    redis.call("DEL", KEY)
    redis.call(*command)
    assert tick().action == "quiet"
    assert f"{KEY} is corrupt" in caplog.text
    assert json.loads(redis.call("GET", KEY))["markers"]["hostname"] == "habitat-1"


def test_a_pipe_in_the_files_place_does_not_hang_the_tick(sqlite, file, caplog):
    os.mkfifo(file)
    assert tick().action == "baseline_init"
    assert "not a regular file" in caplog.text


@pytest.mark.swallows("symbolic links")
def test_an_unreadable_file_is_not_taken_for_a_missing_one(sqlite, file):
    file.symlink_to(file)
    with pytest.raises(EnvhealthError, match=r"Cannot read .*symbolic links"):
        tick()
    assert file.is_symlink()


def test_a_newer_format_is_refused_and_left_alone(sqlite, redis, site):
    document = b'{"format": 4, "something": "else"}'
    redis.call("SET", KEY, document)
    for arguments in (["envhealth_tick"], ["envhealth_tick", "--reset"], ["envhealth_status"]):
        assert "has format 4" in site.fails(*arguments)
    assert redis.call("GET", KEY) == document
