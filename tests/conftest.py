import gc
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime
from types import ModuleType

import freezegun
import pytest
from django.apps import apps
from django.conf import settings as django_settings
from django.db import connections, transaction
from django.test import TransactionTestCase
from django.utils import translation
from freezegun import freeze_time
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from envhealth.infra import redis as redis_clients
from tests.support import swallowed
from tests.support.servers import Postgres, Redis, end, postgres_bin
from tests.support.site import Site
from tests.support.webhook import Webhook

# Freezing reads every attribute of every module. In these, that sets off imports, which fail on the
# fake datetime. No test uses them under a frozen clock.
LAZY = ["anthropic", "langchain", "langsmith", "mcp", "mistral", "numpy", "openai", "pydantic"]
# These are only large, and reading them made each freeze slow. List nothing that may first be
# imported under a frozen clock, such as Apprise: it would keep the fake datetime for good.
LARGE = ["aiohttp", "boto", "celery", "google", "kombu", "playwright", "pygments"]
freezegun.configure(extend_ignore_list=LAZY + LARGE)
hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tick has a connection of its own, so tests commit for real."""
    for item in items:
        if {"sqlite", "postgres", "database"} & set(item.fixturenames):
            on_postgres = "postgres" in item.fixturenames or "postgres" in item.name
            aliases = "__all__" if on_postgres else ["default"]
            item.add_marker(pytest.mark.django_db(transaction=True, databases=aliases))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the tests have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    patterns = [pattern for mark in item.iter_markers("swallows") for pattern in mark.args]
    with swallowed.only(patterns):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def default_signals_for_new_processes():
    """A test run in the background, or under nohup, inherits these signals as ignored.

    The processes that it starts would inherit that too. They do not inherit a handler.
    """
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda number, frame: None)


@pytest.fixture(scope="session", autouse=True)
def quick_cleanup():
    """Django's flush also makes every permission anew, which takes longer than most tests do."""

    def empty_tables(case):
        kept = ("auth_permission", "django_content_type")
        models = apps.get_models(include_auto_created=True)
        for alias in case._databases_names(include_mirrors=False):
            with transaction.atomic(alias), connections[alias].cursor() as cursor:
                for table in {model._meta.db_table for model in models}.difference(kept):
                    cursor.execute(f"DELETE FROM {table}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", empty_tables)
        yield


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres_bin():
        yield None
        return
    server = Postgres("--fsync=off")
    server.start()
    yield server
    server.destroy()


@pytest.fixture(scope="session")
def redis_server():
    if not shutil.which("redis-server"):
        pytest.skip("Install Redis: apt-get install redis-server")
    server = Redis()
    server.start()
    yield server
    server.destroy()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres_server):
    if postgres_server:
        django_settings.DATABASES["postgres"]["PORT"] = postgres_server.port


@pytest.fixture
def configure(settings):
    def configure(**values):
        settings.ENVHEALTH = settings.ENVHEALTH | values

    return configure


@pytest.fixture(autouse=True)
def home(tmp_path, configure):
    configure(HOME=tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def default_language():
    """A request in Chinese leaves that language active on the thread."""
    yield
    translation.deactivate()


@pytest.fixture
def site(home):
    """Runs commands in new processes, on the same HOME and servers as the test."""
    return Site(home)


@pytest.fixture
def sqlite(transactional_db, site):
    site.env["DATABASE_URL"] = f"sqlite:///{connections['default'].settings_dict['NAME']}"


@pytest.fixture
def postgres(transactional_db, postgres_server, configure, site):
    if postgres_server is None:
        pytest.skip("Install PostgreSQL: apt-get install postgresql")
    configure(DATABASE="postgres")
    site.env["DATABASE_URL"] = postgres_server.url()
    connections["postgres"].close()  # the first test inherits one, which a stop would break
    yield postgres_server
    postgres_server.start()
    connections["postgres"].close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Either database in turn, as the connection that envhealth uses."""
    request.getfixturevalue(request.param)
    return connections["postgres" if request.param == "postgres" else "default"]


@pytest.fixture
def redis(redis_server, settings, site):
    for server in redis_clients._servers.values():  # an earlier test may have made one hang
        server.paused_at = None
    redis_server.start()
    redis_server.call("FLUSHALL")
    settings.CACHES = {
        "default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": redis_server.url()}
    }
    site.env["REDIS_URL"] = redis_server.url()
    return redis_server


@pytest.fixture
def clock():
    """Monday 4 January 2027, 12:00 in Shanghai."""
    with freeze_time(datetime(2027, 1, 4, 4, tzinfo=UTC), real_asyncio=True) as frozen:
        yield frozen


@pytest.fixture
def webhook(configure, site):
    with Webhook() as server:
        configure(NOTIFY_URLS=[server.url])
        site.env["ENVHEALTH_NOTIFY_URLS"] = server.url
        yield server


@pytest.fixture
def publish(monkeypatch):
    """Give an object a dotted path, as a host's module would."""
    module = ModuleType("published")
    monkeypatch.setitem(sys.modules, "published", module)

    def publish(thing):
        name = f"thing{len(vars(module))}"
        setattr(module, name, thing)
        return f"published.{name}"

    return publish


@pytest.fixture
def add(configure, publish):
    """Make these the host's own markers."""
    return lambda *markers: configure(MARKERS=[publish(marker) for marker in markers])


@pytest.fixture
def program():
    def find(name, package):
        return shutil.which(name) or pytest.skip(f"Install {name}: apt-get install {package}")

    return find


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Writes files under a scratch root, which stands in for /proc and /sys."""
    monkeypatch.setattr("envhealth.markers.memory.cgroups.ROOT", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.fixture
def machine(sqlite, clock, monkeypatch, tree):
    """A staged machine, on the frozen clock."""
    from tests.support.machine import Machine

    return Machine(monkeypatch, tree)


@pytest.fixture
def mount():
    """Mounts a tmpfs on a new folder."""
    mounted = []

    def mount(folder, options):
        folder.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("Mounting a tmpfs needs root on Linux")
        mounted.append(folder)
        return folder

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def start(monkeypatch):
    """Starts a process, and registers it as it would itself."""
    from envhealth.api import register_habitat

    started = []

    def start(name=None):
        started.append(child := subprocess.Popen(["sleep", "120"]))
        with monkeypatch.context() as patch:
            patch.setattr("envhealth.markers.processes.system.root_pid", lambda: child.pid)
            register_habitat(name)
        return child

    yield start
    for child in started:
        end(child)
