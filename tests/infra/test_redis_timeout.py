"""A reader on a turn waits for Redis once, and under a second."""

import time

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError

from envhealth.infra.errors import EnvhealthError
from envhealth.infra.redis import with_short_timeout


def ping(client):
    return client.ping()


def test_a_hung_redis_costs_one_wait_and_is_left_alone_for_a_minute(redis, monkeypatch):
    assert with_short_timeout(ping)
    with redis.frozen():
        began = time.monotonic()
        with pytest.raises(EnvhealthError, match="did not answer"):
            with_short_timeout(ping)
        assert time.monotonic() - began < 1.5
    calls = []
    with pytest.raises(EnvhealthError, match="left alone"):
        with_short_timeout(calls.append)
    assert calls == []
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 60)
    assert with_short_timeout(ping)


def test_the_wait_is_for_all_the_commands_together(redis, configure):
    configure(TIMEOUT=0.3)
    with pytest.raises(EnvhealthError):
        with_short_timeout(lambda client: [client.blpop("empty", 0.1) for _ in range(5)])


def test_a_refusal_is_quick_and_so_causes_no_pause(redis):
    with redis.stopped(), pytest.raises(RedisConnectionError):
        with_short_timeout(ping)
    assert with_short_timeout(ping)
