"""Redis, by exact keys and in bytes: patiently for the tick, and briefly for a turn."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.servers import RefusesWritesError, couriers, pools

if TYPE_CHECKING:
    from redis import Redis

T = TypeVar("T")

BRIEF = 0.9
PAUSE = 60


class SilentError(EnvhealthError):
    def __init__(self) -> None:
        super().__init__(_("Redis did not answer in time, and is left alone for a minute"))


@dataclass
class _Server:
    shards: list["Redis"]
    paused_at: float | None = None


_servers: dict[str, _Server] = {}


def key(name: str, instance: str | None = None) -> str:
    instance = conf.instance if instance is None else instance
    return f"{name}:{instance}" if instance else name


def client() -> "Redis":
    return _server().shards[0]


def briefly(work: Callable[["Redis"], T]) -> T:
    """Call `work` on another thread, and wait under a second. After a hang, fail at once."""
    from redis.exceptions import TimeoutError as RedisTimeoutError
    from redis.sentinel import MasterNotFoundError

    server = _server()
    if server.paused_at is not None and 0 <= time.monotonic() - server.paused_at < PAUSE:
        raise SilentError
    future = couriers.send(partial(work, server.shards[0]))
    if wait([future], min(BRIEF, conf.timeout)).done:
        with suppress(RedisTimeoutError, MasterNotFoundError):
            return future.result()
    server.paused_at = time.monotonic()
    raise SilentError


def prepare() -> None:
    """Import the client ahead of the probes' deadline, which is for the server alone."""
    if conf.cache is not None:
        import django_redis.client
        import django_redis.pool  # noqa: F401


def probe() -> str:
    if conf.cache is None:
        return "not_configured"

    from redis.exceptions import RedisError

    first, *others = _server().shards
    _try_writing(first)
    for number, shard in enumerate(others, start=2):
        try:
            _try_writing(shard)
        except (RedisError, RefusesWritesError) as error:
            kind = RefusesWritesError if isinstance(error, RefusesWritesError) else EnvhealthError
            with translation.override(conf.language):
                cause = _("shard %(number)d: %(cause)s")
            raise kind(cause % {"number": number, "cause": describe(error)}) from None
    return "connected"


def _try_writing(shard: "Redis") -> None:
    from redis.exceptions import ResponseError

    # A firewall may have dropped an idle connection without a word, which would read as an outage.
    with suppress(TypeError):  # an old blocking pool cannot spare the connections that are in use
        shard.connection_pool.disconnect(inuse_connections=False)
    # In a cluster, the braces put this key on the node that the baseline belongs to.
    beside_baseline = f"anima:kv:env-health-probe{{{key('anima:kv:env-health-baseline')}}}"
    try:
        # XX stores nothing, yet a replica or a server that is out of memory refuses it.
        shard.set(beside_baseline, "", xx=True)
    except ResponseError as error:
        with translation.override(conf.language):
            raise RefusesWritesError(_refusal(error)) from None


def _refusal(error: Exception) -> str:
    # redis-py moves the codes that it knows from the text to the class, and learns more over time.
    reply = f"{type(error).__name__} {error}".upper()
    causes = {
        ("OUTOFMEMORY", " OOM "): _("out of memory"),
        ("READONLY",): _("it is a read-only replica"),
        ("MISCONF",): _("it cannot save to its disk"),
        ("NOREPLICAS",): _("it has too few replicas"),
        ("NOPERM",): _("its ACL must allow GET and SET on the keys anima:*"),
        ("MOVED", "CLUSTERDOWN"): _("it is a cluster; set CACHE to a single server, or to None"),
    }
    known = (cause for codes, cause in causes.items() if any(code in reply for code in codes))
    return next(known, None) or describe(error)


def _server() -> _Server:
    alias = str(conf.cache)
    signature = repr((settings.CACHES[alias], conf.timeout))
    return _servers.get(signature) or _servers.setdefault(signature, _Server(pools.connect(alias)))


@receiver(setting_changed)
def _forget_pauses(setting: str, **kwargs: Any) -> None:
    if setting == "CACHES":
        for server in list(_servers.values()):
            server.paused_at = None
