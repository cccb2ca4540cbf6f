"""Real gunicorn, uvicorn and Celery, side by side and ticking from within."""

import itertools
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from envhealth.api import environment_status, run_tick
from envhealth.markers.processes.habitat import Habitat
from tests.support.docs import example
from tests.support.readings import inbox, titles
from tests.support.servers import free_port, wait_until
from tests.support.site import fetch, gunicorn, wait_for_http, wait_for_output

INTERVAL = 1
RESIDENT = f"""
import django, os, time
django.setup()
from envhealth.tick import schedule as loop

def tick_once(report, real=loop.tick_once):
    began = time.time()
    real(report)
    with open(os.environ["TICKS"], "a") as ticks:
        print(began, os.getpid(), file=ticks)

loop.INTERVAL, loop.tick_once = float(os.environ.get("INTERVAL", {INTERVAL})), tick_once
from django.core.wsgi import get_wsgi_application
application = get_wsgi_application()
"""
WAIT_FOR_THE_PROBE = """
import os, resident, threading, time
while not any("redis" in thread.name for thread in threading.enumerate()):
    time.sleep(0.01)
"""
CELERY = """
from celery import Celery
import os
app = Celery("project", broker=os.environ["REDIS_URL"])
"""


def recipe(word):
    return example("docs/production.md", word)


def hang_up(server, port):
    master = psutil.Process(server.pid)
    workers = master.children()
    master.send_signal(signal.SIGHUP)
    wait_until(lambda: not set(workers) & set(master.children()))
    wait_for_http(server, port)


@pytest.fixture
def project(site, tmp_path):
    """A folder of the host's modules."""
    site.env["PYTHONPATH"] = f"{tmp_path}:{site.cwd}"
    site.env["DJANGO_SETTINGS_MODULE"] = "habitat_site.settings"
    return tmp_path


@pytest.fixture
def ticks(site, project):
    """When each tick of the module `resident` began, and in which process."""
    (project / "resident.py").write_text(RESIDENT + recipe("tick=True"))
    (file := project / "ticks").touch()
    site.env["TICKS"] = str(file)
    return lambda: [tuple(map(float, line.split())) for line in file.read_text().splitlines()]


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["", "preload"])
def test_recycling_and_a_config_check_are_quiet_and_a_kill_and_a_restart_are_told(
    postgres, redis, site, options
):
    command = gunicorn(port := free_port(), "-w2", *options)
    with site.started(command) as server:
        wait_for_http(server, port)
        assert site.tick()["action"] == "baseline_init"
        hang_up(server, port)
        site.execute([*command, "--check-config"])
        assert site.tick()["action"] == "quiet"
    assert [site.tick()["action"] for _ in range(2)] == ["notified", "quiet"]
    with site.started(command) as server:
        wait_for_http(server, port)
        assert [site.tick()["action"] for _ in range(2)] == ["notified", "quiet"]
    assert [title.partition(" after")[0] for title in titles()] == [
        "The habitat has stopped",
        "The habitat is back",
    ]


@pytest.mark.long
def test_a_rolled_back_upgrade_and_a_second_server_change_nothing(sqlite, site):
    with site.started(gunicorn(port := free_port(), "--preload")) as server:
        wait_for_http(server, port)
        run_tick()
        server.send_signal(signal.SIGUSR2)
        new = psutil.Process(
            int(wait_for_output(server, r"(?s)Listening.*Listening \S+ \S+ \((\d+)")[1])
        )
        assert run_tick().action == "quiet"
        new.terminate()
        wait_until(lambda: not new.is_running())
        assert run_tick().action == "quiet"

        second = [
            "-m",
            "uvicorn",
            "habitat_site.asgi:application",
            f"--port={(port := free_port())}",
        ]
        with site.started([sys.executable, *second]) as uvicorn:
            wait_for_http(uvicorn, port)
            assert run_tick().action == "quiet"
        assert (run_tick().action, Habitat().pid()) == ("quiet", server.pid)


@pytest.mark.long
def test_a_celery_worker_is_watched_beside_the_web_server(
    postgres, redis, site, project, configure
):
    configure(IGNORE=["rss_band"])
    (project / "tasks.py").write_text(CELERY + recipe("worker_ready"))
    celery = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "-c1", "--without-mingle"]

    def is_registered(worker):
        assert worker.poll() is None, worker.log.read_text()
        seen = Habitat().process_state("worker")
        return not isinstance(seen, str) and seen.identity.pid == worker.pid

    with site.started(gunicorn(port := free_port(), "-w2")) as web:
        with site.started(celery) as worker:
            wait_for_http(web, port)
            wait_until(lambda: is_registered(worker))
            run_tick()
            hang_up(web, port)
            assert run_tick().action == "quiet"
        assert [run_tick().changed_keys for _ in range(2)] == [["worker.started_at"], []]
        with site.started(celery) as worker:
            wait_until(lambda: is_registered(worker))
            assert [run_tick().changed_keys for _ in range(2)] == [["worker.started_at"], []]
    stopped, started = inbox()
    assert (stopped.severity, "worker" in stopped.title) == ("critical", True)
    assert "worker" in started.title


@pytest.mark.long
def test_celery_beat_runs_the_tick_and_a_pool_process_registers_its_worker(
    sqlite, redis, site, project
):
    in_the_pool = (
        "from celery.signals import worker_process_init\n"
        "worker_process_init.connect(register, weak=False)\n"
        "app.conf.beat_schedule['envhealth']['schedule'] = 0.5\n"
        "worker_ready.disconnect(register)\n"
    )
    (project / "tasks.py").write_text(
        CELERY + recipe("worker_ready") + recipe("beat_") + in_the_pool
    )
    beat = ["-B", "-s", project / "schedule", "-l", "info", "--without-mingle"]
    with site.started(
        [sys.executable, "-m", "celery", "-A", "tasks", "worker", "-c2", *beat]
    ) as worker:
        wait_for_output(worker, "succeeded in .*'action': 'quiet'")
        assert Habitat().pid() == worker.pid


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["", "preload"])
def test_three_workers_make_one_tick_an_interval_also_while_they_are_recycled(
    postgres, site, ticks, options
):
    recycled = ["-w3", "--max-requests=2", *options]
    with site.started(gunicorn(port := free_port(), *recycled, application="resident")) as server:
        wait_for_http(server, port)

        def has_ticked_in_many_workers():
            assert fetch(f"http://127.0.0.1:{port}/favicon.ico")[0] == 204
            time.sleep(0.3)
            return len(ticks()) >= 6 and len({pid for _, pid in ticks()}) > 3

        wait_until(has_ticked_in_many_workers)
        server.terminate()
        assert server.wait(20) == 0
    gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(ticks())]
    assert min(gaps) > 0.9 * INTERVAL
    assert sorted(gaps)[len(gaps) // 2] < 2 * INTERVAL
    assert server.pid not in {pid for _, pid in ticks()}
    assert "The tick failed" not in server.log.read_text()
    assert [title for title in titles() if "habitat" in title] == []


def test_each_start_begins_with_a_tick_and_a_forked_child_carries_on(sqlite, site, ticks):
    script = "import os, resident, time; os.fork() and os._exit(0); time.sleep(60)"
    with site.started([sys.executable, "-c", script], INTERVAL="300") as parent:
        ((_, pid),) = wait_until(ticks)
        assert pid != parent.pid
        with site.started([sys.executable, "-c", "import resident, time; time.sleep(60)"]) as later:
            assert wait_until(lambda: ticks()[1:])[0][1] == later.pid


def test_a_habitat_that_ticks_itself_is_put_back_when_home_is_wiped(sqlite, site, ticks, home):
    with site.started([sys.executable, "-c", "import resident, time; time.sleep(60)"]) as habitat:
        wait_until(lambda: len(ticks()) > 1)
        home.rename(home.with_name("wiped"))
        wait_until(lambda: Habitat().pid() == habitat.pid)


def test_a_child_forked_during_a_hung_tick_keeps_none_of_its_locks(redis, site, ticks):
    script = WAIT_FOR_THE_PROBE + "os.fork() and os._exit(0); time.sleep(60)"
    command = [sys.executable, "-c", script]
    with ExitStack() as stack:
        with redis.frozen():
            parent = stack.enter_context(site.started(command, ENVHEALTH_TIMEOUT="60"))
            assert parent.wait(20) == 0
        wait_until(lambda: environment_status()["last_tick"], 20)


def test_a_hung_tick_delays_neither_start_up_nor_exit(redis, site, ticks):
    command = [sys.executable, "-c", WAIT_FOR_THE_PROBE]
    with redis.frozen(), site.started(command, ENVHEALTH_TIMEOUT="60") as app:
        assert app.wait(20) == 0
    assert ticks() == []


def test_a_multiprocessing_child_does_not_tick(sqlite, site, ticks):
    script = (
        "import multiprocessing, resident, threading\n"
        "def look(): print('threads', [thread.name for thread in threading.enumerate()])\n"
        "child = multiprocessing.get_context('fork').Process(target=look)\n"
        "child.start(), child.join()"
    )
    output = site.execute([sys.executable, "-Wignore", "-c", script]).stdout
    assert output.startswith("threads")
    assert "envhealth" not in output


def test_the_loop_goes_on_if_closing_the_connections_fails(sqlite, site, ticks):
    script = (
        "import resident, time, types\n"
        "resident.loop.connections = types.SimpleNamespace(close_all=lambda: 1 / 0)\n"
        "time.sleep(60)"
    )
    with site.started([sys.executable, "-c", script]) as app:
        wait_until(lambda: len(ticks()) > 1)
    assert "ZeroDivisionError" in app.log.read_text()


@pytest.mark.long
def test_uwsgi_ticks_in_its_workers_and_never_in_its_master(sqlite, site, ticks, project):
    listen = ["--http-socket", f"127.0.0.1:{(port := free_port())}"]
    options = ["--master", "--processes=2", "--module=resident", "--need-app", *listen]
    with site.started([Path(sys.executable).with_name("pyuwsgi"), *options]) as master:
        wait_for_http(master, port)
        wait_until(ticks)
        for worker in psutil.Process(master.pid).children():
            worker.kill()
        before = {pid for _, pid in ticks()}
        wait_until(lambda: {pid for _, pid in ticks()} - before)
        wait_for_http(master, port)
    assert master.pid not in {pid for _, pid in ticks()}
