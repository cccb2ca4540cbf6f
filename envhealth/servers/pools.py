"""Redis clients with the host's addresses and options, on pools of our own.

A pool that is shared with the host could have neither our timeouts nor our bytes.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.cache import caches
from django.utils.module_loading import import_string

from envhealth.conf import conf, parse

if TYPE_CHECKING:
    from redis import ConnectionPool, Redis

_TIMEOUTS = ("socket_timeout", "socket_connect_timeout")


def connect(alias: str) -> list["Redis"]:
    """A client for the server that holds our keys, then one for each further shard."""
    from redis import Redis

    if alias in parse.redis_aliases():
        pools = _django_redis_pools(settings.CACHES[alias])
    else:
        backend: Any = caches.create_connection(alias)
        pools = [backend._cache.get_client(write=True).connection_pool]
    for number, pool in enumerate(pools):
        # Set last, since the options in a URL win over all others. A further shard has less time,
        # so that the probe can still say which one hangs.
        options = pool.connection_kwargs
        options.update(_impatient(options, conf.timeout / 2 if number else conf.timeout))
        options["decode_responses"] = False
    return [Redis(connection_pool=pool) for pool in pools]


def _django_redis_pools(cache: Mapping[str, Any]) -> list["ConnectionPool"]:
    from django_redis.client import ShardClient
    from django_redis.pool import get_connection_factory

    options = dict(cache.get("OPTIONS", {}))
    if sentinels := options.get("SENTINELS"):
        options["SENTINEL_KWARGS"] = _sentinel_options(options, conf.timeout / len(sentinels))
    location = cache["LOCATION"]
    urls = location.split(",") if isinstance(location, str) else list(location)
    client = import_string(options.get("CLIENT_CLASS", "django_redis.client.DefaultClient"))
    factory = get_connection_factory(options)
    return [
        factory.get_connection_pool(factory.make_connection_params(url))
        for url in (urls if issubclass(client, ShardClient) else urls[:1])
    ]


def _sentinel_options(options: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """One Sentinel that hangs must leave time to ask the next."""
    general = {name: options.get(name.upper()) for name in _TIMEOUTS}
    general |= options.get("CONNECTION_POOL_KWARGS", {})
    own = options.get("SENTINEL_KWARGS") or {}
    inherited = {name: value for name, value in general.items() if name.startswith("socket_")}
    return {**(own or inherited), **_impatient({**inherited, **own}, seconds)}


def _impatient(options: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """No retries, and the shorter of the host's timeouts and ours."""
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    timeouts = {name: min(options.get(name) or seconds, seconds) for name in _TIMEOUTS}
    return {**timeouts, "retry": Retry(NoBackoff(), 0)}
