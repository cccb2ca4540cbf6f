import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from envhealth.api import agent_tools, list_notifications, notify
from envhealth.models import Notification
from tests.support.readings import tick


@pytest.fixture
def tools():
    return {tool.__name__: tool for tool in agent_tools()}


def test_a_pydantic_ai_agent_lists_a_notice_and_marks_it_read(database):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    # The test model makes up its arguments, and its number is 0.
    Notification.objects.create(id=0, recipient_kind="agent", title="The backup failed")
    agent = Agent(tools=agent_tools())

    def call(name):
        result = asyncio.run(agent.run("Anything new?", model=TestModel(call_tools=[name])))
        return json.loads(result.output)[name]

    (notice,) = call("notification_list")["notifications"]
    assert (notice["id"], notice["title"]) == (0, "The backup failed")
    assert call("notification_mark_read") == {"marked": 1}
    assert list_notifications() == []


def test_langchain_takes_the_tools_as_they_are(sqlite):
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    (row,) = notify("Look", to="agent")
    described = {f.__name__: convert_to_openai_tool(f)["function"] for f in agent_tools()}
    assert all(function["description"] for function in described.values())
    ids = described["notification_mark_read"]["parameters"]["properties"]["ids"]
    assert ids == {"type": "array", "items": {"type": "integer"}}

    mark_read = {f.__name__: tool(f) for f in agent_tools()}["notification_mark_read"]
    assert mark_read.invoke({"ids": [str(row.pk)]}) == {"marked": 1}


def test_every_result_is_plain_json(sqlite, tools):
    tick()
    tick(disk_free_band=0)
    del tools["notification_mark_read"]
    for tool in tools.values():
        result = tool()
        assert "error" not in result
        assert json.loads(json.dumps(result)) == result


def test_the_largest_bodies_give_a_bounded_list(database, tools):
    Notification.objects.bulk_create(
        Notification(recipient_kind="agent", title="Long", body="x" * 100_000) for _ in range(60)
    )
    for limit in (1, 50, 500):
        listed = tools["notification_list"](limit=limit)
        assert (len(listed["notifications"]), listed["has_more"]) == (min(limit, 60), limit < 60)
        assert sum(len(row["body"]) for row in listed["notifications"]) <= 100_000
    assert tools["notification_list"](limit=1)["notifications"][0]["body"] == "x" * 100_000


def test_a_failure_is_an_answer_that_the_model_can_read(postgres, tools):
    assert "limit must be a whole number from 1" in tools["notification_list"](limit=0)["error"]
    with postgres.stopped():
        assert "database is unavailable" in tools["notification_mark_read"]([1])["error"]


def test_a_frameworks_thread_is_left_with_no_connection(database, tools):
    def call():
        assert tools["notification_list"]()["notifications"] == []
        return connections[database.alias].connection

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call).result() is None


def test_geminis_automatic_calling_passes_numbers(sqlite, tools):
    from google.genai import _extra_utils, types

    (row,) = notify("Look", to="agent")
    call = types.FunctionCall(name="notification_mark_read", args={"ids": [float(row.pk)]})
    content = types.Content(parts=[types.Part(function_call=call)])
    response = types.GenerateContentResponse(candidates=[types.Candidate(content=content)])
    (part,) = _extra_utils.get_function_response_parts(response, tools)
    assert part.function_response.response == {"result": {"marked": 1}}
