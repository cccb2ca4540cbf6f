"""Real servers, ended by real signals. Each is told rightly, and ends as it would without us."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from envhealth import api
from envhealth.markers.processes.habitat import Habitat
from tests.support.readings import inbox, tick_probing
from tests.support.servers import free_port, is_alive, wait_until
from tests.support.site import fetch, gunicorn, wait_for_output

pytestmark = pytest.mark.long

TOLD, NO_SIGN = "told to stop", "no sign of a clean stop"
BIN = Path(sys.executable).parent
APP = """
import os, time, django
from django.conf import settings
from django.http import HttpResponse
from django.urls import path

def slow(request):
    print("working", flush=True)
    time.sleep(1)
    return HttpResponse("done")

def register(**details):
    if not os.environ.get("WITHOUT"):
        from envhealth.api import register_habitat
        register_habitat()
    os.write(1, b"loaded\\n")

django.setup()
from habitat_site.urls import urlpatterns
settings.MIDDLEWARE = []
urlpatterns += [path("slow", slow), path("quick", lambda request: HttpResponse())]
"""
MODULES = {
    "sync": "from django.core.wsgi import get_wsgi_application as get\napp = get()\nregister()",
    "asyn": "from django.core.asgi import get_asgi_application as get\napp = get()\nregister()",
    "work": "from celery import Celery, signals\napp = Celery(broker='memory://')\n"
    "signals.worker_ready.connect(register)",
}
UVICORN_WORKER = ["-k", "uvicorn.workers.UvicornWorker"]
# Each command, and how many of its processes load the app.
SERVERS = {
    "gunicorn": (lambda port: gunicorn(port, "-w2", application="sync:app"), 2),
    "preload": (lambda port: gunicorn(port, "-w2", "--preload", application="sync:app"), 1),
    "uvicorn worker": (
        lambda port: gunicorn(port, "-w2", *UVICORN_WORKER, application="asyn:app"),
        2,
    ),
    "uvicorn": (lambda port: [BIN / "uvicorn", "asyn:app", f"--port={port}"], 1),
    "two uvicorns": (
        lambda port: [BIN / "uvicorn", "asyn:app", f"--port={port}", "--workers=2"],
        2,
    ),
    "celery": (lambda port: [BIN / "celery", "-A", "work", "worker", "-c1"], 1),
}
SIGNALS = {
    "SIGTERM": lambda process: process.terminate(),
    "Ctrl-C": lambda process: os.killpg(process.pid, signal.SIGINT),
    "SIGKILL": lambda process: os.killpg(process.pid, signal.SIGKILL),
}


@pytest.fixture
def server(sqlite, site, tmp_path):
    for name, ending in MODULES.items():
        (tmp_path / f"{name}.py").write_text(APP + ending)
    site.cwd = tmp_path
    site.env |= {"DJANGO_SETTINGS_MODULE": "habitat_site.settings", "PYTHONPATH": str(tmp_path)}

    @contextmanager
    def server(kind, **env):
        command, loads = SERVERS[kind]
        with site.started(command(port := free_port()), **env) as process:
            process.url = None if kind == "celery" else f"http://127.0.0.1:{port}"
            wait_for_loads(process, loads)
            if process.url:
                wait_until(lambda: answers(process))
                time.sleep(0.3)  # for the other worker to begin serving too
            yield process

    return server


def wait_for_loads(process, count):
    wait_for_output(process, f"(?s)(loaded.*){{{count}}}")


def answers(process):
    with suppress(OSError):
        return fetch(f"{process.url}/quick")[0] == 200


def look():
    tick_probing("boot_started_at")


def ending():
    look()
    return api.list_incidents("boot_started_at")[0].cause


def end(process, how):
    """Its exit status, and the answer to a request that was in flight at a SIGTERM."""
    with ThreadPoolExecutor() as pool:
        request = None
        if process.url and how == "SIGTERM":
            request = pool.submit(fetch, f"{process.url}/slow")
            wait_for_output(process, "working")
        SIGNALS[how](process)
        return process.wait(60), request and request.result()


@pytest.mark.parametrize("how", SIGNALS)
@pytest.mark.parametrize("kind", SERVERS)
def test_a_servers_end_is_told_rightly_and_is_as_without_envhealth(server, kind, how):
    with server(kind) as process:
        look()
        assert Habitat().pid() == process.pid
        status, answer = end(process, how)
    assert ending() == (NO_SIGN if how == "SIGKILL" else TOLD)
    if how == "SIGKILL":
        return
    assert answer in (None, (200, "done"))
    with server(kind, WITHOUT="1") as process:
        assert (status, answer) == end(process, how)


@pytest.mark.parametrize("how", SIGNALS)
@pytest.mark.parametrize(
    "words",
    [["serve", "127.0.0.1:0"], ["envhealth_run", "--habitat", "--", "sleep", "60"]],
    ids=["serve", "a command"],
)
def test_the_end_of_serve_or_a_command_is_told_rightly(sqlite, site, words, how):
    with site.started([*site.command, *words]) as process:
        wait_until(lambda: api.environment_status()["markers"])
        habitat = psutil.Process(Habitat().pid())
        SIGNALS[how](process)
        process.wait(60)
        wait_until(lambda: Habitat().pid() != habitat.pid)
    assert ending() == (NO_SIGN if how == "SIGKILL" else TOLD)


@pytest.mark.parametrize("kind", ["gunicorn", "uvicorn"])
def test_three_restarts_of_a_server_are_three_info_notices(server, webhook, kind):
    for _ in range(4):
        with server(kind) as process:
            look()
            process.terminate()
            process.wait(60)
    assert [(row.severity, row.title) for row in inbox()] == [
        ("info", "The habitat has restarted")
    ] * 3
    assert (api.list_incidents(), webhook.messages) == ([], [])


@pytest.mark.parametrize("kind", ["gunicorn", "uvicorn worker"])
@pytest.mark.parametrize(("how", "cause"), [("SIGKILL", NO_SIGN), ("SIGTERM", TOLD)])
def test_a_reload_is_no_stop(server, kind, how, cause):
    with server(kind) as process:
        look()
        old = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGHUP)
        wait_for_loads(process, 4)
        assert psutil.wait_procs(old, 60)[1] == []
        end(process, how)
    assert ending() == cause


def test_workers_do_not_speak_for_a_master_that_was_killed(server):
    with server("gunicorn") as process:
        look()
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        os.killpg(process.pid, signal.SIGTERM)
        wait_until(lambda: not any(map(is_alive, workers)))
    assert ending() == NO_SIGN


def test_a_wrapper_that_is_killed_while_its_command_ignores_sigterm_was_told_to_stop(sqlite, site):
    script = "trap 'echo ignored' TERM; echo ready; while :; do sleep 0.05; done"
    with site.started(
        [*site.command, "envhealth_run", "--habitat", "--", "sh", "-c", script]
    ) as run:
        wait_until(lambda: api.environment_status()["markers"])
        run.terminate()
        wait_for_output(run, "ignored")
    wait_until(lambda: Habitat().pid() is None)
    assert ending() == TOLD


SCRIPT = """
import asyncio, django, signal, sys, time
django.setup()
from envhealth import api
exec(sys.argv[1])
before = [signal.getsignal(n) for n in (2, 3, 15)]
api.register_habitat()
print("kept", [old is signal.getsignal(n) for old, n in zip(before, (2, 3, 15))], flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize(
    ("set_up", "kept", "status", "cause"),
    [
        ("", [True, True, True], -signal.SIGTERM, NO_SIGN),
        ("signal.signal(15, lambda *a: sys.exit(7))", [True, True, False], 7, TOLD),
    ],
)
def test_a_script_has_only_its_own_handlers_wrapped(sqlite, site, set_up, kept, status, cause):
    command = [sys.executable, "-c", SCRIPT, set_up]
    with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as script:
        assert wait_for_output(script, r"kept (.*)\n")[1] == str(kept)
        look()
        script.terminate()
        assert script.wait(30) == status
    assert ending() == cause


@pytest.mark.parametrize("kind", ["gunicorn", "uvicorn worker"])
def test_a_server_that_dies_of_a_reload_was_not_told_to_stop(server, kind, tmp_path):
    """The new code takes a while to load, as a project does. `note_stop` says why that matters."""
    with server(kind) as process:
        look()
        for name in MODULES:
            (tmp_path / f"{name}.py").write_text(
                "import time\ntime.sleep(2)\nraise RuntimeError('a bad deploy')"
            )
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) != 0
    assert ending() == NO_SIGN
