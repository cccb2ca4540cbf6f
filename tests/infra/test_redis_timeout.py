"""A reader on a turn waits for Redis once, and under a second."""

import threading
import time

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError

from envhealth.infra.errors import EnvhealthError
from envhealth.infra.redis import briefly


def ping(client):
    return client.ping()


def test_a_hung_redis_costs_one_wait_and_is_left_alone_for_a_minute(redis, monkeypatch):
    assert briefly(ping)
    with redis.frozen():
        began = time.monotonic()
        with pytest.raises(EnvhealthError, match="did not answer"):
            briefly(ping)
        assert time.monotonic() - began < 1.5
    with pytest.raises(EnvhealthError, match="left alone"):
        briefly(pytest.fail)
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 60)
    assert briefly(ping)


def test_the_wait_is_for_all_the_commands_together_and_new_settings_end_the_pause(
    redis, settings, configure
):
    configure(TIMEOUT=0.3)
    with pytest.raises(EnvhealthError):
        briefly(lambda client: [client.blpop("empty", 0.1) for _ in range(5)])
    settings.CACHES = dict(settings.CACHES)
    assert briefly(ping)


def test_a_refusal_is_quick_and_so_causes_no_pause(redis):
    with redis.stopped(), pytest.raises(RedisConnectionError):
        briefly(ping)
    assert briefly(ping)


def test_calls_share_one_thread(redis):
    assert len({briefly(lambda client: threading.current_thread()) for _ in range(20)}) <= 2
