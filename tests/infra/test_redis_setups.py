"""However a host has set Redis up, it works, or the probe names the cause."""

import pytest

from envhealth.api import environment_status
from envhealth.conf import conf, unused_redis_aliases
from envhealth.infra.errors import EnvhealthError, RefusesWritesError
from envhealth.infra.redis import client, probe, with_short_timeout
from tests.support.readings import KEY, tick
from tests.support.servers import PASSWORD, Redis, Sentinel, free_port, silent_port, wait_until

DJANGO_REDIS = "django_redis.cache.RedisCache"
DJANGOS = "django.core.cache.backends.redis.RedisCache"


@pytest.fixture
def use(settings):
    def use(location, backend=DJANGO_REDIS, **options):
        settings.CACHES = {
            "default": {"BACKEND": backend, "LOCATION": location, "OPTIONS": options}
        }

    return use


@pytest.mark.parametrize(
    ("backend", "query", "options"),
    [
        (DJANGO_REDIS, "", {"CONNECTION_POOL_KWARGS": {"decode_responses": True}}),
        (DJANGO_REDIS, "?decode_responses=True&socket_timeout=99", {}),
        (DJANGOS, "", {"decode_responses": True}),
    ],
)
def test_answers_are_bytes_on_either_backend(
    sqlite, redis, use, configure, backend, query, options
):
    use(redis.url() + query, backend, **options)
    configure(CACHE="default")
    assert [tick().action for _ in range(2)] == ["baseline_init", "quiet"]
    assert environment_status()["stored_in"] == "redis"
    assert (
        client().get(KEY) == with_short_timeout(lambda raw: raw.get(KEY)) == redis.call("GET", KEY)
    )
    assert client().connection_pool.connection_kwargs["socket_timeout"] == conf.timeout


def test_djangos_own_backend_is_never_taken_unasked_but_is_listed(use, configure):
    assert unused_redis_aliases() == []
    use("redis://127.0.0.1:1", DJANGOS)
    assert (conf.cache, unused_redis_aliases()) == (None, ["default"])
    for chosen in ("default", None):
        configure(CACHE=chosen)
        assert (conf.cache, unused_redis_aliases()) == (chosen, [])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("out_of_memory", "out of memory"), ("read_only", "it is a read-only replica")],
)
def test_a_refusal_has_a_plain_cause(redis, fault, cause):
    with getattr(redis, fault)(), pytest.raises(RefusesWritesError, match=f"^{cause}$"):
        probe()


def test_an_acl_that_shuts_out_our_keys_is_named_with_its_remedy(redis, use):
    redis.call("ACL SETUSER", "shop", "reset", "on", ">pw", "~shop:*", "+@all")
    use(f"redis://shop:pw@127.0.0.1:{redis.port}")
    with pytest.raises(
        RefusesWritesError, match=r"ACL must allow SELECT, and GET and SET .* anima:\*"
    ):
        probe()
    redis.call("ACL SETUSER", "shop", "~anima:*", "-@all", "+get", "+set", "+select")
    assert probe() == "connected"
    use(f"redis://shop:pw@127.0.0.1:{redis.port}/1")
    assert probe() == "connected"


def test_a_unix_socket(use, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "redis"
    with Redis("--unixsocket", str(socket)):
        use(f"unix://:{PASSWORD}@{socket}")
        assert probe() == "connected"


def test_a_cluster_works_on_the_baselines_node_and_is_named_on_another(use):
    def node():
        return Redis("--cluster-enabled", "yes", "--cluster-port", str(free_port()))

    with node() as owner, node() as other:
        slot = owner.call("CLUSTER KEYSLOT", KEY)
        owner.call("CLUSTER ADDSLOTS", slot)
        for server in (owner, other):
            server.call("CONFIG SET", "cluster-require-full-coverage", "no")
        other.call("CLUSTER MEET", "127.0.0.1", owner.port, owner.options[-1])
        wait_until(
            lambda: all(s.call("CLUSTER INFO")["cluster_state"] == "ok" for s in (owner, other))
        )
        use(owner.url())
        assert probe() == "connected"
        use(other.url())
        with pytest.raises(RefusesWritesError, match="it is a cluster"):
            probe()


@pytest.mark.swallows("ConnectionError", "TimeoutError")
def test_a_second_shard_is_probed_but_a_replica_is_not(redis, use, configure):
    configure(TIMEOUT=0.4)
    with silent_port() as hung:
        for port in (free_port(), hung):
            urls = [redis.url(), f"redis://127.0.0.1:{port}"]
            use(urls)
            assert probe() == "connected"
            use(urls, CLIENT_CLASS="django_redis.client.ShardClient")
            with pytest.raises(EnvhealthError, match=r"^shard 2: "):
                probe()


@pytest.mark.parametrize(
    ("timeout", "options"),
    [
        (0.5, {"SOCKET_TIMEOUT": 0.1}),
        (0.5, {"SENTINEL_KWARGS": {"socket_timeout": 0.1}}),
        (1, {"SENTINEL_KWARGS": {"client_name": "with-no-timeout"}}),
    ],
)
def test_a_sentinel_that_hangs_is_passed_over(sqlite, redis, use, configure, timeout, options):
    configure(TIMEOUT=timeout)
    with silent_port() as hung, Sentinel(redis) as sentinel:
        use(
            "redis://primary/0",
            CLIENT_CLASS="django_redis.client.SentinelClient",
            CONNECTION_FACTORY="django_redis.pool.SentinelConnectionFactory",
            SENTINELS=[("127.0.0.1", hung), ("127.0.0.1", sentinel.port)],
            PASSWORD=PASSWORD,
            **options,
        )
        assert tick().markers["redis"] == "connected"
        asked = client().connection_pool.sentinel_manager.sentinel_kwargs
        assert asked["socket_timeout"] == (0.5 if timeout == 1 else 0.1)
