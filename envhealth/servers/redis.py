"""A raw Redis client with the host's django-redis options and our own timeouts."""

from contextlib import suppress
from typing import TYPE_CHECKING

from django.conf import settings

from envhealth.conf import conf
from envhealth.errors import describe
from envhealth.servers import RefusesWritesError

if TYPE_CHECKING:
    from redis import Redis

_clients: dict[str, "Redis"] = {}


def key(name: str, instance: str | None = None) -> str:
    instance = conf.instance if instance is None else instance
    return f"{name}:{instance}" if instance else name


def client() -> "Redis":
    """django-redis shares its pools by URL, so only a pool of our own can have our timeouts."""
    cache = settings.CACHES[str(conf.cache)]
    signature = repr((cache, conf.timeout))
    if (known := _clients.get(signature)) is not None:
        return known

    from django_redis.pool import get_connection_factory
    from redis import Redis

    options = dict(cache.get("OPTIONS", {}))
    timeouts = {"socket_timeout": conf.timeout, "socket_connect_timeout": conf.timeout}
    no_retries: dict[str, object] = {"retry": None, "retry_on_timeout": False, "retry_on_error": []}
    pool_options = options.get("CONNECTION_POOL_KWARGS", {})
    options["CONNECTION_POOL_KWARGS"] = pool_options | timeouts | no_retries
    location = cache["LOCATION"]
    primary = next(iter(location.split(",") if isinstance(location, str) else location))
    factory = get_connection_factory(options)
    pool = factory.get_connection_pool(factory.make_connection_params(primary))
    return _clients.setdefault(signature, Redis(connection_pool=pool))


def prepare() -> None:
    """Import the client ahead of the probes' deadline, which is for the server alone."""
    if conf.cache is not None:
        import django_redis.pool  # noqa: F401


def probe() -> str:
    if conf.cache is None:
        return "not_configured"

    from redis.exceptions import ResponseError

    # A firewall may have dropped an idle connection without a word, which would read as an outage.
    with suppress(TypeError):  # an old blocking pool cannot spare the connections that are in use
        client().connection_pool.disconnect(inuse_connections=False)
    try:
        # XX stores nothing, yet a replica or a server that is out of memory refuses it.
        client().set("anima:kv:env-health-probe", "", xx=True)
    except ResponseError as error:
        raise RefusesWritesError(describe(error)) from None
    return "connected"
