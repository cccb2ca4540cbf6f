"""Calls that end in other ways than by returning or raising: streams, retries and signals."""

import asyncio
import gc
import http.client
import signal
import socket
import sys
import threading
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import pytest

from envhealth import api
from envhealth.core.tracked import Tracked
from envhealth.markers.calls import outcomes, rules
from tests.support.calls import errors
from tests.support.docs import example
from tests.support.project import Project
from tests.support.servers import free_port, wait_until
from tests.support.site import gunicorn, wait_for_http

HOUR = timedelta(hours=1)
CHAT_URLS = """
from django.views.decorators.csrf import csrf_exempt
from envhealth.markers.calls import errors
from myapp.views import chat

errors.TIMED_OUT_AFTER = 0  # every reader leaves late, without the test having to wait
urlpatterns.append(path("chat/<conversation>/", csrf_exempt(chat)))
"""
HANGING_URLS = """
import socket
from envhealth import api

@api.track("model")
def ask(request):
    socket.create_connection(("127.0.0.1", %d)).recv(1)

urlpatterns.append(path("ask/", ask))
"""


def open_runs(name):
    return rules.add(Tracked(), outcomes.after(name, Tracked()), sys.maxsize).runs


@pytest.fixture
def chat(home, provider):
    """The manual's streaming view under uvicorn. `chat.open()` gives the response to a message."""
    project, port = Project(home, "mysite"), free_port()
    (app := project.cwd / "myapp").mkdir()
    (app / "views.py").write_text(example("docs/recipes.md", "StreamingHttpResponse"))
    client = f"openai.AsyncOpenAI(base_url='{provider.url}', api_key='none', max_retries=0)"
    (app / "llm.py").write_text(f"import openai\nMODEL, client = 'm', {client}")
    project.add("urls", CHAT_URLS)
    project.run("migrate", "--skip-checks")
    project.python("api.notify('Look at this')")

    @contextmanager
    def open_():
        asked = len(provider.requests)
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            connection.request("POST", "/chat/main/", "text=Hi", form)
            with connection.getresponse() as response:
                wait_until(lambda: len(provider.requests) > asked)
                yield response

    project.open = open_
    project.unread = lambda: int(project.python("print(len(api.list_notifications('agent')))"))
    command = [sys.executable, "-m", "uvicorn", "mysite.asgi:application", "--port", str(port)]
    with project.started(command) as server:
        wait_for_http(server, port)
        yield project


def stored_errors(home):
    lines = "".join(file.read_text() for file in home.glob("env-health-calls/model.*"))
    return lines.split("\n")[1:]


@pytest.mark.long
def test_readers_who_leave_healthy_streams_are_no_failure(chat, provider, home):
    provider.chunks = ["Hello"]
    for _ in range(3):
        with chat.open() as response:
            assert response.read(5) == b"Hello"
    wait_until(lambda: len(stored_errors(home)) == 3)
    assert chat.tick()["markers"]["model.status"] == "ok"
    assert chat.unread() == 1


@pytest.mark.long
def test_three_streams_that_never_begin_are_failing(chat, provider, home):
    provider.chunks = []
    for _ in range(3):
        with chat.open():
            pass
    wait_until(lambda: len(stored_errors(home)) == 3)
    assert chat.tick()["markers"]["model.status"] == "failing"
    assert chat.python("print(api.list_incidents()[0].cause)").startswith("cancelled after ")


@pytest.mark.long
def test_a_whole_answer_marks_its_notices_as_read(chat, provider):
    provider.chunks = ["Hello", " there"]
    provider.released.set()
    with chat.open() as response:
        assert response.read() == b"Hello there"
    assert "Look at this" in provider.requests[0]["messages"][-1]["content"]
    assert chat.unread() == 0


@pytest.mark.parametrize(
    ("error", "recorded"),
    [
        (asyncio.CancelledError(), [""]),
        (GeneratorExit(), [""]),
        (BaseExceptionGroup("", [asyncio.CancelledError()]), [""]),
        (OSError("reset"), ["OSError: reset"]),
        (KeyError(), []),
    ],
)
def test_after_succeed_a_cancellation_is_a_success_and_an_error_is_not(clock, error, recorded):
    with suppress(BaseException), api.track("model", ignore=KeyError) as call:
        call.succeed()
        clock.tick(22)
        raise error
    assert errors() == recorded


def test_fail_wins_over_succeed():
    with suppress(asyncio.CancelledError), api.track("model") as call:
        call.succeed()
        call.fail("response.failed")
        raise asyncio.CancelledError
    assert errors() == ["response.failed"]


@pytest.mark.long
def test_a_call_in_a_worker_that_gunicorn_aborts_was_cut_off(home):
    project, port = Project(home, "mysite"), free_port()
    command = gunicorn(port, "--timeout", "2", application="mysite.wsgi")
    with socket.create_server(("127.0.0.1", 0)) as hung:
        project.add("urls", HANGING_URLS % hung.getsockname()[1])
        with project.started(command) as server:
            wait_for_http(server, port)
            with socket.create_connection(("127.0.0.1", port)) as browser:
                browser.sendall(b"GET /ask/ HTTP/1.0\r\n\r\n")
                (line,) = wait_until(lambda: stored_errors(home))
    assert "cut off by a signal to its process after " in line


@pytest.mark.parametrize(
    ("status", "recorded"), [(1, ["cut off by a signal to its process after 30 s"]), (0, [])]
)
def test_an_exit_from_a_signals_handler_is_no_success(clock, status, recorded):
    usual = signal.signal(signal.SIGUSR1, lambda number, frame: sys.exit(status))
    with suppress(SystemExit), api.track("model"):
        clock.tick(30)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, usual)
    assert errors() == recorded


@pytest.mark.parametrize(
    ("every", "reason", "failures"),
    [(None, OSError("down"), ["OSError: down"]), (None, None, []), (HOUR, OSError("down"), [])],
    ids=["in a call", "without a reason", "in a job"],
)
def test_celerys_retry_stands_for_its_reason_only_in_a_call(every, reason, failures):
    from celery.exceptions import Retry

    with pytest.raises(Retry), api.track("model", every=every):
        raise Retry(exc=reason, when=5)
    known = rules.add(Tracked(), outcomes.after("model", Tracked()), sys.maxsize)
    assert [known.error for _ in known.recent] == failures
    assert known.runs == ()


async def with_block(request):
    async with request as response:
        return await response.json()


async def awaited(request):
    return await (await request).json()


async def as_a_task(request):
    return await awaited(asyncio.create_task(request))


@pytest.mark.parametrize("use", [with_block, awaited, as_a_task])
def test_a_decorated_function_may_return_a_request_of_aiohttp(provider, use):
    import aiohttp

    async def main():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            get = api.track("model")(session.get)
            provider.answer = 200, {"said": "Hi"}
            assert await use(get(provider.url)) == {"said": "Hi"}
            provider.answer = 503, {}
            with pytest.raises(aiohttp.ClientResponseError):
                await use(get(provider.url))

    asyncio.run(main())
    assert [error[:24] for error in errors()] == ["", "ClientResponseError: 503"]


def test_a_decorated_function_may_return_a_paginator(provider):
    import openai

    async def main():
        async with provider.client(openai.AsyncOpenAI) as client:
            models = api.track("model")(client.models.list)
            provider.answer = 200, {"object": "list", "data": [{"id": "a"}, {"id": "b"}]}
            assert [model.id async for model in models()] == ["a", "b"]
            assert len((await models()).data) == 2
            provider.answer = 503, {}
            with pytest.raises(openai.InternalServerError):
                await anext(aiter(models()))

    asyncio.run(main())
    assert [error[:19] for error in errors()] == ["", "", "InternalServerError"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_run_that_is_never_awaited_does_not_stay_open():
    coroutine = api.track("sync", every=HOUR)(lambda: asyncio.sleep(0))()
    assert len(open_runs("sync")) == 1
    del coroutine
    gc.collect()
    assert open_runs("sync") == ()
