"""The examples in the README, docs/prompts.md and docs/recipes.md, run as they are written."""

import sys
import time
from datetime import date
from types import ModuleType, SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.db import connections
from django.template import Context, Template
from django.urls import path
from django.utils import timezone

from envhealth import api
from tests.hostapp import models
from tests.support.docs import example, examples, run
from tests.support.provider import Provider
from tests.support.readings import GIB, MIB, tick
from tests.support.site import ROOT

OPENAI, ANTHROPIC, PYDANTIC_AI, LANGCHAIN, MANY_USERS, IDLE = (
    example("docs/recipes.md", word)
    for word in (
        "tool_call_id",
        "cache_control",
        "pydantic_ai",
        "langchain",
        "public=",
        "def watch",
    )
)


@pytest.fixture(params=[False, True], ids=["autocommit", "ATOMIC_REQUESTS"])
def chat(request, postgres, admin_client, settings, monkeypatch):
    """Takes a turn through the view, and returns what the model was sent."""
    sent, histories = [], {}

    def load_history(conversation):
        return histories.get(conversation, [])

    def save_history(conversation, messages):
        histories[conversation] = messages

    def complete(messages):
        if "Fail" in messages[-1]["content"]:
            raise ConnectionError
        sent.append([message["content"] for message in messages])
        return "Hello"

    def chat(text="Hi"):
        assert admin_client.post("/c", {"text": text}).json() == {"reply": "Hello"}
        return sent[-1]

    own = SimpleNamespace(complete=complete, load_history=load_history, save_history=save_history)
    monkeypatch.setitem(sys.modules, "myapp.model", own)
    monkeypatch.setitem(connections["postgres"].settings_dict, "ATOMIC_REQUESTS", request.param)
    # In a host, PostgreSQL would be the default database.
    with monkeypatch.context() as patch:
        patch.setattr("django.db.transaction.DEFAULT_DB_ALIAS", "postgres")
        view = run(example("README.md", "def chat")).chat
    settings.ROOT_URLCONF = ModuleType("urls")
    settings.ROOT_URLCONF.urlpatterns = [path("<conversation>", view)]
    return chat


def test_the_view_is_for_the_operator_alone(chat, client, django_user_model):
    assert client.post("/c", {"text": "Hi"}).status_code == 302
    client.force_login(django_user_model.objects.create_user("visitor", is_staff=True))
    assert client.post("/c", {"text": "Hi"}).status_code == 302


def test_the_view_reports_a_full_disk_and_only_appends(chat, clock):
    tick()
    prompt, first = chat()
    tick(disk_free_band=712 * MIB)
    with pytest.raises(ConnectionError):
        chat("Fail")
    told, later, last = chat(), chat(), chat()

    assert (first, told[:2], later[:4], last[:6]) == ("Hi", [prompt, first], told, later)
    assert "critical: The disk is almost full (since 12:00): 712 MiB left" in told[-1]
    assert later[-1] == last[-1] == "Hi"
    assert api.user_activity(fresh=True).windows["today"].user_messages == 4
    assert tick().markers["model.status"] == "ok"


@pytest.mark.parametrize("noticed", [False, True])
def test_the_view_tells_the_model_that_postgres_is_down(postgres, chat, noticed):
    tick()
    chat()
    with postgres.stopped():
        if noticed:
            tick()
        prompt, *_, turn = chat()
    assert "Host: habitat-1" in prompt
    assert ("database is unavailable" in turn) != noticed
    assert ("critical: PostgreSQL is un" in turn) == noticed


def test_a_frozen_redis_costs_the_view_one_short_wait(chat, redis):
    tick()
    tick(disk_free_band=0)
    with redis.frozen():
        began = time.monotonic()
        turns = [chat() for _ in range(4)]
        assert time.monotonic() - began < 2
    assert all("The disk is almost full" in str(turn[1:]) for turn in turns)


def test_the_template(sqlite):
    tick(disk_free_band=0)
    (source,) = examples("docs/prompts.md", "django")
    assert "The disk is almost full" in Template(source, name="prompt.txt").render(
        Context({"key": "c"})
    )
    tick(hub_version="2")
    assert "Version changed to 2" in Template(source, name="prompt.txt").render(
        Context({"key": "c"})
    )


def test_the_activity_source_is_the_one_that_the_tests_use():
    ours = (ROOT / "tests/hostapp/activity.py").read_text().replace("tests.hostapp", "myapp")
    assert f"# myapp/activity.py\n{ours}" in examples("docs/prompts.md", "python")


@pytest.fixture(params=["openai", "anthropic"])
def loop(request):
    """Runs a recipe on the real SDK, with one tool call for each action. Returns the requests."""
    from anthropic import Anthropic
    from openai import OpenAI

    recipe, sdk = (OPENAI, OpenAI) if request.param == "openai" else (ANTHROPIC, Anthropic)

    def loop(*actions, edit=lambda source: source):
        steps = iter(actions)
        with Provider(len(actions)) as provider, provider.client(sdk) as client:
            work = run(edit(recipe)).work
            assert work(client, "any", [], lambda call: str(next(steps)()), "c", "Go") == "Done"
        return provider.requests

    return loop


def test_a_tool_loop_hears_of_changes_and_never_edits_its_history(sqlite, loop):
    tick()
    api.notify("The backup failed")
    requests = loop(
        int, lambda: tick(disk_free_band=0).action, int, int, lambda: tick().action, int
    )
    added = [str(request["messages"][-1]) for request in requests]

    assert "The backup failed" in added[0]
    assert "The disk is almost full" in added[2]
    assert ["<notification_context>" in text for text in added] == [1, 0, 1, 0, 0, 1, 0]
    assert "All clear" in added[-2]
    assert api.list_notifications() == []


def test_a_standing_warning_leaves_each_request_a_prefix_for_the_cache(sqlite, loop):
    tick(disk_free_band=1900 * MIB)
    requests = loop(*[lambda n=n: tick(disk_free_band=(1800 - n) * MIB).action for n in range(3)])
    assert str(requests[-1]).count("<notification_context>") == 1


def test_the_stand_in_rejects_a_loop_that_drops_the_list_from_attach(sqlite, loop):
    def as_released(source):
        source = source.replace("history = context.attach(", "sent = context.attach(")
        return source.replace("*history]", "*sent]").replace("messages=history", "messages=sent")

    tick()
    api.notify("The backup failed")
    with pytest.raises(Exception, match="The history was edited"):
        loop(int, edit=as_released)


@pytest.mark.parametrize("loop", ["anthropic"], indirect=True)
def test_the_anthropic_recipe_survives_the_rebuild_at_two(sqlite, loop, monkeypatch):
    def pass_two_oclock():
        tick(hub_version="2")
        monkeypatch.setattr("envhealth.infra.clock.prompt_day", lambda: date(2999, 1, 1))

    tick()
    before, after = loop(pass_two_oclock)
    assert before["system"] != after["system"]
    assert after["messages"][1]["content"][0]["signature"] == "signed"


def test_the_pydantic_ai_agent_reads_a_notice_and_acknowledges_it(sqlite):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    (row,) = api.notify("The backup failed", to="agent")

    async def model(messages, info):
        if f"[id:{row.pk}]" in str(messages[-1].parts[-1].content):
            return ModelResponse([ToolCallPart("notification_mark_read", {"ids": [row.pk]})])
        return ModelResponse([TextPart(info.instructions)])

    tick()
    answer = async_to_sync(run(PYDANTIC_AI).ask)(FunctionModel(model), "c", "Hi").output
    assert (answer.strip(), api.list_notifications()) == (api.system_prompt("c"), [])


def test_the_pydantic_ai_agent_keeps_one_system_prompt_while_the_disk_shrinks(sqlite):
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    prompts, history, ask = set(), [], async_to_sync(run(PYDANTIC_AI).ask)

    async def model(messages, info):
        prompts.add(info.instructions)
        return ModelResponse([TextPart("Hello")])

    for turn in range(8):
        tick(disk_free_band=2 * GIB - (turn + 1) * 10 * MIB)
        history = ask(FunctionModel(model), "c", "Hi", history).all_messages()
    asked = [message.parts[-1].content for message in history[::2]]
    assert (len(prompts), "Wrong now" in asked[0], asked[1:]) == (1, True, ["Hi"] * 7)


def test_the_pydantic_ai_agent_hears_of_standing_trouble_again_after_a_compaction(sqlite):
    from pydantic_ai.messages import CompactionPart, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    async def model(messages, info):
        return ModelResponse([CompactionPart("We said hello."), TextPart("Hello")])

    tick(disk_free_band=0)
    ask = async_to_sync(run(PYDANTIC_AI).ask)
    history = ask(FunctionModel(model), "c", "Hi").all_messages()
    question = ask(FunctionModel(model), "c", "And now?", history).new_messages()[0]
    assert "The disk is almost full" in question.parts[-1].content


def test_the_site_with_many_users(sqlite, monkeypatch, django_user_model):
    monkeypatch.setitem(sys.modules, "myapp.models", models)
    operator = django_user_model.objects.create_superuser("operator")
    visitor = django_user_model.objects.create_user("visitor")
    thread = models.Thread.objects.create()
    models.Line.objects.create(thread=thread, author="visitor", sent=timezone.now())
    tick()
    tick(disk_free_band=0)

    prepare, hi = run(MANY_USERS).prepare, [{"role": "user", "content": "Hi"}]
    prompt, messages, ids = prepare(visitor, thread, hi)
    assert ("Today: 1 user message," in prompt, "habitat-1" in prompt, ids) == (True, False, [])
    assert "critical: " in messages[0]["content"]
    prompt, _, ids = prepare(operator, thread, hi)
    assert ("No message from the user" in prompt, "habitat-1" in prompt, len(ids)) == (
        True,
        True,
        1,
    )


def test_the_langchain_agent_reads_a_notice_and_acknowledges_it(sqlite):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda

    (row,) = api.notify("The backup failed", to="agent")

    def respond(messages):
        if f"[id:{row.pk}]" in messages[1].text and "marked" not in messages[-1].text:
            ids = [row.pk] if len(messages) > 2 else "a wrong type, at first"
            call = {"name": "notification_mark_read", "args": {"ids": ids}, "id": "1"}
            return AIMessage("", tool_calls=[call])
        return AIMessage(messages[-1].text)

    model = SimpleNamespace(bind_tools=lambda tools: RunnableLambda(respond))
    assert run(LANGCHAIN).ask(model, "c", "Hi").startswith('{"marked": 1}')


def test_the_idle_agent_acts_once_on_each_critical_condition(sqlite, clock):
    free, woken = [6000, 1500, 500, 400, 6000, 300], []

    def wait(seconds):
        clock.tick(3600)
        return not (free and tick(disk_free_band=free.pop(0) * MIB))

    run(IDLE).watch(woken.append, SimpleNamespace(wait=wait))
    assert len(woken) == 2
    assert "500 MiB left" in woken[0]
    assert "300 MiB left" in woken[1]


def test_the_tool_runner_gets_whole_answers(sqlite):
    api.notify("The backup failed")
    tools = {tool.name: tool for tool in run(example("docs/recipes.md", "beta_tool")).tools}
    assert "limit" in tools["notification_list"].to_dict()["input_schema"]["properties"]
    assert '"title": "The backup failed"' in tools["notification_list"].call({"limit": 5})


def test_langchains_settings_for_claude_survive_a_new_prompt():
    """ChatAnthropic passes both settings on to the SDK as they are."""
    from anthropic import Anthropic

    options, hi = run(LANGCHAIN).FOR_CLAUDE, [{"role": "user", "content": "Hi"}]
    with Provider(0) as provider, provider.client(Anthropic) as client:
        for system in ("Monday", "Tuesday"):
            client.beta.messages.create(
                model="any", max_tokens=9, system=system, messages=hi, **options
            )
    assert len(provider.requests) == 2
