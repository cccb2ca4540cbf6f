"""Every HTTP and MCP call answers within 2 x TIMEOUT."""

import asyncio
import json
import math
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from django.db import connections
from django.test import Client

from envhealth import api
from envhealth.activity import panel
from envhealth.api import list_notifications, notify
from envhealth.infra import db
from envhealth.models import Snapshot
from tests.support.readings import tick
from tests.support.servers import free_port, wait_until
from tests.support.site import fetch, gunicorn, wait_for_http

pytestmark = pytest.mark.long

TIMEOUT = 3
TOKEN = "a-token-for-the-tests"


@pytest.fixture(autouse=True)
def _settings(configure, monkeypatch):
    monkeypatch.setattr(db, "_stalled_until", -math.inf)
    configure(TIMEOUT=TIMEOUT, API_TOKEN=TOKEN)


@contextmanager
def in_time():
    began = time.monotonic()
    yield
    assert time.monotonic() - began < 2 * TIMEOUT


def call(path, body=None):
    method, data = ("GET", "") if body is None else ("POST", json.dumps(body))
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = Client().generic(method, f"/api/{path}", data, headers=headers)
    return response.status_code, response.json()


def all_at_once(*calls, threads=8):
    with ThreadPoolExecutor(threads) as pool, in_time():
        return list(pool.map(lambda arguments: call(*arguments), calls))


def left_behind():
    return [thread for thread in threading.enumerate() if thread.name.startswith("envhealth ")]


@pytest.mark.parametrize("fault", ["inbox_locked", "frozen"])
def test_reads_answer_and_a_refused_write_is_never_made(postgres, fault):
    tick()
    (row,) = notify("Earlier", to="agent")
    with getattr(postgres, fault)():
        prompt, status, context, *writes = all_at_once(
            ["prompt/?conversation=c"],
            ["status/"],
            ["notifications/"],
            ["notifications/", {"title": "Late"}],
            ["notifications/read/", {"ids": [row.pk]}],
        )
        if fault == "inbox_locked":
            assert postgres.sql("SELECT pid FROM pg_locks WHERE NOT granted") == []
    wait_until(lambda: not left_behind())

    assert "habitat-1" in prompt[1]["text"]
    assert status[1]["markers"]["hostname"] == "habitat-1"
    assert "database is unavailable" in context[1]["text"]
    assert [code for code, _ in writes] == [503, 503]
    assert list_notifications() == [row]
    assert call("notifications/")[1]["ids"] == [row.pk]


@pytest.mark.parametrize("fault", ["inbox_locked", "frozen"])
def test_requests_that_queue_for_a_servers_threads_answer_in_time_too(postgres, configure, fault):
    configure(TIMEOUT=0.8 * TIMEOUT)
    tick()
    with getattr(postgres, fault)():
        calls = [["notifications/"]] * 6 + [["prompt/?conversation=c"]] * 6
        answers = all_at_once(*calls, threads=3)
    wait_until(lambda: not left_behind())
    assert {code for code, _ in answers} == {200}


@pytest.mark.swallows("database is locked", "no answer")
def test_a_locked_sqlite_file(sqlite):
    with closing(sqlite3.connect(connections["default"].settings_dict["NAME"])) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert all_at_once(["notifications/", {"title": "Late"}])[0][0] == 503
    wait_until(lambda: not left_behind())
    assert list_notifications() == []


def assert_other_calls_succeed():
    others = [["notifications/"], ["notifications/", {"title": "Look"}], ["prompt/?conversation=d"]]
    answers = all_at_once(*others * 3)
    assert [code for code, _ in answers] == [200] * 9
    assert "unavailable" not in str(answers)


@pytest.mark.swallows("no answer within")
def test_a_section_that_hangs_is_left_out_and_the_others_are_frozen(database, configure):
    released = threading.Event()
    configure(SECTIONS=[("slow", 1, lambda: released.wait(30) and "Done")])
    tick()
    ((code, answer),) = all_at_once(["prompt/?conversation=c"])
    assert_other_calls_succeed()
    tick(hub_version="2")
    released.set()
    wait_until(lambda: not left_behind())

    assert (code, "habitat-1" in answer["text"]) == (200, True)
    assert call("prompt/?conversation=c")[1]["text"] == f"Done\n\n{answer['text']}"


def test_a_section_that_takes_four_seconds_fails_nothing(database, configure):
    configure(SECTIONS=[("slow", 1, lambda: time.sleep(4) or "Done")])
    tick()
    assert all_at_once(["prompt/?conversation=c"])[0][1]["text"].startswith("Done")
    assert_other_calls_succeed()


@pytest.fixture
def slow_count(monkeypatch):
    """Makes counting wait until `released` is set. `counts` has an entry for each count."""
    count, slow = panel.count, SimpleNamespace(released=threading.Event(), counts=[])
    monkeypatch.setattr(
        panel, "count", lambda: slow.counts.append(1) or (slow.released.wait(30) and count())
    )
    return slow


def test_a_fresh_count_that_overruns_fails_alone(database, slow_count):
    tick()
    slow_count.released.set()
    call("activity/")
    slow_count.released.clear()
    ((code, answer),) = all_at_once(["activity/?fresh=true"])
    assert_other_calls_succeed()
    slow_count.released.set()
    wait_until(lambda: not left_behind())
    assert (code, "database" in answer["error"]) == (503, False)


def test_a_slow_daily_count_runs_once_and_is_then_frozen(database, slow_count):
    tick()
    api.record_message("c", "user")
    answers = all_at_once(*[["prompt/?conversation=c"]] * 3)
    assert all("still being counted" in answer["text"] for _, answer in answers)
    assert Snapshot.objects.exclude(text=None).count() == 1
    slow_count.released.set()
    wait_until(lambda: not left_behind())

    assert "still being counted" not in call("prompt/?conversation=c")[1]["text"]
    assert (Snapshot.objects.exclude(text=None).count(), slow_count.counts) == (2, [1])


def test_forty_clients_on_gunicorn_see_no_outage_and_one_text_for_each_key(database, site):
    def request(path, body=None):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        data = body and json.dumps(body).encode()
        code, text = fetch(f"http://127.0.0.1:{port}/api/{path}", headers, data)
        assert (code, "unavailable" in text) == (200, False), text
        return text

    def converse(client):
        prompts = set()
        for turn in range(10):
            key = f"{client % 4}-{turn}"
            prompts.add((key, request(f"prompt/?conversation={key}")))
            ids = json.loads(request(f"notifications/?conversation={key}"))["ids"]
            request("notifications/", {"title": f"From {client}"})
            request("notifications/read/", {"ids": ids})
            request("messages/", {"messages": [{"conversation": key, "role": "user"}]})
            if client == 0:
                tick(hub_version=f"{turn}")  # so that rivals for one key build different text
        return prompts

    tick()
    command = gunicorn(port := free_port(), "--workers=4", "--threads=10")
    with site.started(command, ENVHEALTH_API_TOKEN=TOKEN) as server, ThreadPoolExecutor(40) as pool:
        wait_for_http(server, port)
        prompts = set().union(*pool.map(converse, range(40)))
    assert len(prompts) == len(dict(prompts)) == 40


@pytest.mark.parametrize("fault", ["inbox_locked", "frozen"])
def test_mcp_tools(postgres, fault):
    from mcp import Client

    from envhealth.agent.mcp import build

    async def converse():
        async with Client(build()) as client:
            await client.list_tools()
            with getattr(postgres, fault)(), in_time():
                names = ("notification_list", "notification_context", "environment")
                return await asyncio.gather(*(client.call_tool(name, {}) for name in names))

    tick()
    listed, context, environment = asyncio.run(converse())
    wait_until(lambda: not left_behind())
    assert listed.is_error
    assert "database is unavailable" in listed.content[0].text
    assert "database is unavailable" in context.structured_content["text"]
    assert environment.structured_content["markers"]["hostname"] == "habitat-1"
