"""Redis clients that use the host's address and options, on connection pools of our own.

We cannot share the host's pools: we need our own timeouts, and `decode_responses=False`.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings
from django.core.cache import caches
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.conf.parsers import redis_aliases
from envhealth.infra import project, threads
from envhealth.infra.errors import EnvhealthError, RefusesWritesError, describe

if TYPE_CHECKING:
    from redis import ConnectionPool, Redis

T = TypeVar("T")

FIRST_PROJECT = "anima:kv:env-health-project"
SHORT_TIMEOUT = 0.9
PAUSE = 60


_TIMEOUTS = ("socket_timeout", "socket_connect_timeout")


class PausedError(EnvhealthError):
    def __init__(self) -> None:
        super().__init__(_("Redis did not answer in time, and is left alone for a minute"))


@dataclass
class _Server:
    shards: list["Redis"]
    paused_at: float | None = None


_servers: dict[str, _Server] = {}


def key(name: str, suffix: str = "") -> str:
    """`suffix` is the project's, as `get` returns it."""
    return ":".join(filter(None, [name, conf.instance, suffix]))


def get(
    client: "Redis", names: Sequence[str], suffix: str, *, claim: bool = False
) -> tuple[str, list[bytes | None]]:
    """Return the project's suffix in Redis and its values, usually in one round trip.

    `suffix` is the project's in HOME, which applies unless Redis names its own first project. With
    `claim`, a project that has no suffix leaves its name in a Redis that has none.
    """
    pipeline = client.pipeline(transaction=False)  # an ACL may not allow MGET
    if claim and not suffix:
        pipeline.set(key(FIRST_PROJECT), project.name(), nx=True)
    for name in (key(FIRST_PROJECT), *(key(name, suffix) for name in names)):
        pipeline.get(name)
    first, *values = map(_checked, pipeline.execute(raise_on_error=False)[-len(names) - 1 :])
    if (actual := project.suffix(first, otherwise=suffix)) != suffix:
        return get(client, names, actual)
    return suffix, values


def _checked(answer: bytes | Exception | None) -> bytes | None:
    """A key that holds no string is treated like any other corrupt value."""
    if isinstance(answer, Exception) and not str(answer).startswith("WRONGTYPE"):
        raise answer
    return b"null" if isinstance(answer, Exception) else answer


def client() -> "Redis":
    """The client for the server that holds our keys. Each command may wait for TIMEOUT."""
    return _server().shards[0]


def with_short_timeout(work: Callable[["Redis"], T]) -> T:
    """Run `work(client)` for a chat turn, and wait for less than a second.

    It runs on a thread, because a socket timeout does not cover a DNS lookup or several replies.
    After a timeout, calls fail at once for a minute, or until this process's probe succeeds.
    """
    from redis.exceptions import TimeoutError as RedisTimeoutError
    from redis.sentinel import MasterNotFoundError

    server = _server()
    if server.paused_at is not None and 0 <= time.monotonic() - server.paused_at < PAUSE:
        raise PausedError
    future = threads.spawn("redis", partial(work, server.shards[0]))
    if wait([future], min(SHORT_TIMEOUT, conf.timeout)).done:
        with suppress(RedisTimeoutError, MasterNotFoundError):
            return future.result()
    server.paused_at = time.monotonic()
    raise PausedError


def import_client() -> None:
    """Import the client libraries now, so that the import does not use up the probe's time."""
    if conf.cache is not None:
        import django_redis.client
        import django_redis.pool  # noqa: F401


def probe() -> str:
    if conf.cache is None:
        return "not_configured"

    from redis.exceptions import RedisError

    server = _server()
    first, *others = server.shards
    _try_writing(first)
    server.paused_at = None
    for number, shard in enumerate(others, start=2):
        try:
            _try_writing(shard)
        except (RedisError, RefusesWritesError) as error:
            kind = RefusesWritesError if isinstance(error, RefusesWritesError) else EnvhealthError
            facts = {"number": number, "cause": describe(error)}
            raise kind(_("shard %(number)d: %(cause)s") % facts) from None
    return "connected"


def _try_writing(shard: "Redis") -> None:
    from redis.exceptions import ResponseError

    # A firewall may have silently dropped an idle connection, which would look like an outage.
    with suppress(TypeError):  # older BlockingConnectionPools lack this argument
        shard.connection_pool.disconnect(inuse_connections=False)
    # In a cluster, the braces put this key on the node that the baseline belongs to.
    beside_baseline = f"anima:kv:env-health-probe{{{key('anima:kv:env-health-baseline')}}}"
    try:
        # With XX nothing is stored, but a replica or a server that is out of memory still refuses.
        shard.set(beside_baseline, "", xx=True)
    except ResponseError as error:
        raise RefusesWritesError(_refusal(error)) from None


def _refusal(error: Exception) -> str:
    # Depending on its version, redis-py has the error code in the text or in the class name.
    reply = f"{type(error).__name__} {error}".upper()
    causes = {
        ("OUTOFMEMORY", " OOM "): _("out of memory"),
        ("READONLY",): _("it is a read-only replica"),
        ("MISCONF",): _("it cannot save to its disk"),
        ("NOREPLICAS",): _("it has too few replicas"),
        ("NOPERM",): _("its ACL must allow SELECT, and GET and SET on the keys anima:*"),
        ("MOVED", "CLUSTERDOWN"): _("it is a cluster; set CACHE to a single server, or to None"),
    }
    known = (cause for codes, cause in causes.items() if any(code in reply for code in codes))
    return next(known, None) or describe(error)


def _server() -> _Server:
    alias = str(conf.cache)
    signature = repr((settings.CACHES[alias], conf.timeout))
    return _servers.get(signature) or _servers.setdefault(signature, _Server(_connect(alias)))


def _connect(alias: str) -> list["Redis"]:
    """A client for the server that holds our keys, then one for each further shard."""
    from redis import Redis

    if alias in redis_aliases():
        pools = _django_redis_pools(settings.CACHES[alias])
    else:
        backend: Any = caches.create_connection(alias)
        pools = [backend._cache.get_client(write=True).connection_pool]
    for number, pool in enumerate(pools):
        # Set these last, because options in the URL override all others. Further shards get less
        # time, so that the probe can still report which one hangs.
        options = pool.connection_kwargs
        options.update(_timeout_options(options, conf.timeout / 2 if number else conf.timeout))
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
    """Give each Sentinel a share of the time, so that one that hangs leaves time for the next."""
    general = {name: options.get(name.upper()) for name in _TIMEOUTS}
    general |= options.get("CONNECTION_POOL_KWARGS", {})
    own = options.get("SENTINEL_KWARGS") or {}
    inherited = {name: value for name, value in general.items() if name.startswith("socket_")}
    return {**(own or inherited), **_timeout_options({**inherited, **own}, seconds)}


def _timeout_options(options: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """No retries, and the shorter of the host's timeouts and ours."""
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    timeouts = {name: min(options.get(name) or seconds, seconds) for name in _TIMEOUTS}
    return {**timeouts, "retry": Retry(NoBackoff(), 0)}
