"""The examples in docs/prompts.md and docs/recipes.md, run as they are written."""

import sys
import time
from types import ModuleType, SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.db import connections
from django.template import Context, Template
from django.urls import path

from envhealth import api
from tests.support.docs import examples
from tests.support.readings import MIB, tick
from tests.support.site import ROOT

TOOL_LOOP, PYDANTIC_AI, LANGCHAIN, IDLE = examples("docs/recipes.md", "python")


def run(example):
    exec(example, namespace := {"__name__": "example"})
    return SimpleNamespace(**namespace)


@pytest.fixture(params=[False, True], ids=["autocommit", "ATOMIC_REQUESTS"])
def chat(request, postgres, client, settings, monkeypatch):
    """Takes a turn through the view, and returns what the model was sent."""
    sent = []

    async def complete(messages):
        if "Fail" in messages[-1]["content"]:
            raise ConnectionError
        sent.append([message["content"] for message in messages])
        return "Hello"

    def chat(text="Hi"):
        assert client.post("/c", {"text": text}).json() == {"reply": "Hello"}
        return sent[-1]

    monkeypatch.setitem(sys.modules, "myapp.model", SimpleNamespace(complete=complete))
    monkeypatch.setitem(connections["postgres"].settings_dict, "ATOMIC_REQUESTS", request.param)
    # In a host, PostgreSQL would be the default database.
    with monkeypatch.context() as patch:
        patch.setattr("django.db.transaction.DEFAULT_DB_ALIAS", "postgres")
        view = run(examples("docs/prompts.md", "python")[0]).chat
    settings.ROOT_URLCONF = ModuleType("urls")
    settings.ROOT_URLCONF.urlpatterns = [path("<conversation>", view)]
    return chat


def test_the_view_tells_of_a_full_disk_on_every_turn(chat, clock):
    tick()
    prompt, first = chat()
    tick(disk_free_band=712 * MIB)
    with pytest.raises(ConnectionError):
        chat("Fail")
    told, later = chat(), chat()

    assert (first, told[0], later[0]) == ("Hi", prompt, prompt)
    assert ["[id:" in turn[1] for turn in (told, later)] == [True, False]
    assert "critical, Free disk: <1GiB (712 MiB left" in later[1]
    assert api.user_activity(fresh=True).windows["today"].user_messages == 3


@pytest.mark.parametrize("noticed", [False, True])
def test_the_view_tells_the_model_that_postgres_is_down(postgres, chat, noticed):
    tick()
    chat()
    with postgres.stopped():
        if noticed:
            tick()
        prompt, turn = chat()
    assert "Host: habitat-1" in prompt
    assert "The database is unavailable" in turn
    assert ("critical, PostgreSQL: error" in turn) == noticed


def test_a_frozen_redis_costs_the_view_one_short_wait(chat, redis):
    tick()
    tick(disk_free_band=0)
    with redis.frozen():
        began = time.monotonic()
        turns = [chat() for _ in range(4)]
        assert time.monotonic() - began < 2
    assert all("Free disk: <1GiB" in turn for _, turn in turns)


def test_the_context_that_the_manual_shows(sqlite, clock):
    tick()
    api.system_prompt("c")
    clock.tick(600)
    tick(hub_version="1.1.0", disk_free_band=712 * MIB)
    api.mark_read(api.notification_context().ids)
    assert [api.notification_context("c").text + "\n"] == examples("docs/prompts.md", "text")


def test_the_template(sqlite):
    tick(disk_free_band=0)
    (source,) = examples("docs/prompts.md", "django")
    assert "Free disk: <1GiB" in Template(source).render(Context({"key": "c"}))
    tick(hub_version="2")
    assert "system prompt: Version = 2" in Template(source).render(Context({"key": "c"}))


def test_the_activity_source_is_the_one_that_the_tests_use():
    ours = (ROOT / "tests/hostapp/activity.py").read_text().replace("tests.hostapp", "myapp")
    assert f"# myapp/activity.py\n{ours}" in examples("docs/prompts.md", "python")


def test_the_tool_loop_hears_of_a_change_in_the_middle_of_its_task(sqlite):
    from openai.types.chat import ChatCompletionMessage

    call = {"id": "1", "type": "function", "function": {"name": "fill", "arguments": "{}"}}
    replies = [{"tool_calls": [call]}, {"content": "Done"}]
    sent = []

    def create(model, messages, tools):
        sent.append(messages)
        reply = ChatCompletionMessage(role="assistant", **replies.pop(0))
        return SimpleNamespace(choices=[SimpleNamespace(message=reply)])

    def fill(call):
        return tick(disk_free_band=0).action

    tick()
    client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
    assert run(TOOL_LOOP).work(client, "any", [], fill, "c", "Fill the disk") == "Done"
    assert (len(sent[1]), sent[1][:2]) == (4, sent[0])
    assert "Free disk fell to <1GiB" in sent[1][3]["content"]
    assert api.list_notifications() == []


def test_the_pydantic_ai_agent_reads_a_notice_and_acknowledges_it(sqlite):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    (row,) = api.notify("The backup failed", to="agent")

    async def model(messages, info):
        if f"[id:{row.pk}]" in info.instructions:
            return ModelResponse([ToolCallPart("notification_mark_read", {"ids": [row.pk]})])
        return ModelResponse([TextPart(info.instructions)])

    tick()
    answer = async_to_sync(run(PYDANTIC_AI).ask)(FunctionModel(model), "c", "Hi")
    assert (answer.strip(), api.list_notifications()) == (api.system_prompt("c"), [])


def test_the_langchain_agent_reads_a_notice_and_acknowledges_it(sqlite):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda

    (row,) = api.notify("The backup failed", to="agent")

    def respond(messages):
        if f"[id:{row.pk}]" in messages[-1].text:
            ids = [row.pk] if len(messages) > 2 else "a wrong type, at first"
            call = {"name": "notification_mark_read", "args": {"ids": ids}, "id": "1"}
            return AIMessage("", tool_calls=[call])
        return AIMessage(messages[-1].text)

    model = SimpleNamespace(bind_tools=lambda tools: RunnableLambda(respond))
    assert run(LANGCHAIN).ask(model, "c", "Hi") == '{"marked": 1}'


def test_the_idle_agent_acts_once_on_each_critical_condition(sqlite, clock):
    free, woken = [6000, 1500, 500, 400, 6000, 300], []

    def wait(seconds):
        clock.tick(3600)
        return not (free and tick(disk_free_band=free.pop(0) * MIB))

    run(IDLE).watch(woken.append, SimpleNamespace(wait=wait))
    assert len(woken) == 2
    assert "critical, Free disk: <1GiB (500 MiB left" in woken[0]
    assert "critical, Free disk: <1GiB (300 MiB left" in woken[1]
