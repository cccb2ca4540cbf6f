"""Every HTTP and MCP call answers within 2 x TIMEOUT."""

import asyncio
import json
import math
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import connections
from django.test import Client

from envhealth.api import list_notifications, notify
from envhealth.infra import request_timeout
from tests.support.readings import tick
from tests.support.servers import wait_until

pytestmark = pytest.mark.long

TIMEOUT = 3
TOKEN = "a-token-for-the-tests"


@pytest.fixture(autouse=True)
def _settings(configure, monkeypatch):
    monkeypatch.setattr(request_timeout._Calls, "overran_at", -math.inf)
    request_timeout._calls.cache_clear()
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
    return [thread for thread in threading.enumerate() if thread.name == "envhealth answer"]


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


@pytest.mark.swallows("database is locked", "no answer in time")
def test_a_locked_sqlite_file(sqlite):
    with closing(sqlite3.connect(connections["default"].settings_dict["NAME"])) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert all_at_once(["notifications/", {"title": "Late"}])[0][0] == 503
    wait_until(lambda: not left_behind())
    assert list_notifications() == []


@pytest.mark.swallows("no answer in time")
def test_a_hosts_section_that_hangs(sqlite, configure):
    released = threading.Event()
    configure(SECTIONS=[("slow", 1, lambda: released.wait(30) and "Done")])
    ((code, answer),) = all_at_once(["prompt/"])
    released.set()
    wait_until(lambda: not left_behind())
    assert (code, answer["error"]) == (503, "There was no answer within 6 s; try again later.")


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
