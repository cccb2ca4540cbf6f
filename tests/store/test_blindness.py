"""What envhealth cannot see is said aloud."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connections

from envhealth.api import environment_status, register_habitat
from tests.support.readings import tick


def warnings():
    call_command("envhealth_status", stdout=(stream := StringIO()))
    found = environment_status()["blindness"]
    assert all(f"Blind: {warning}" in stream.getvalue() for warning in found)
    return [warning.partition(".")[0] for warning in found]


def test_no_habitat_is_registered():
    assert warnings() == ["No habitat is registered, so its memory and its death go unseen"]
    register_habitat()
    assert warnings() == []


@pytest.mark.parametrize(
    "shared", ["redis", "sqlite"], ids=["sharing Redis", "sharing the database"]
)
def test_two_hosts_take_turns(sqlite, request, configure, tmp_path, clock, shared):
    request.getfixturevalue(shared)
    for host in "abab":
        configure(HOME=tmp_path / host)
        register_habitat()
        clock.tick(150)
        tick(hostname=host)
    assert warnings() == ["The hosts b and a are taking turns under one instance"]
    clock.tick(3601)
    assert warnings() == []


def test_moving_from_host_to_host_is_not_taking_turns(sqlite):
    register_habitat()
    for host in "abc":
        tick(hostname=host)
    assert warnings() == []


def test_a_cache_looks_like_redis_but_is_not_used(settings, configure):
    register_habitat()
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache"}}
    assert warnings() == ["The cache default looks like Redis, but is not used"]
    configure(CACHE=None)
    assert warnings() == []


def test_ticks_that_alternate_between_two_databases_name_instance(postgres, monkeypatch):
    """One server under two addresses looks the same to a tick as staging beside production."""
    for host in ("127.0.0.1", "localhost", "127.0.0.1"):
        assert not any("INSTANCE" in text for text in environment_status()["blindness"])
        monkeypatch.setitem(connections["postgres"].settings_dict, "HOST", host)
        tick()
    assert environment_status()["blindness"][-1] == (
        f"The ticks alternate between the databases 127.0.0.1:{postgres.port}/habitat and "
        f"localhost:{postgres.port}/habitat. If those are not the same, give each habitat its own "
        "INSTANCE."
    )
