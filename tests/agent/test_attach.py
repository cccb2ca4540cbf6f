"""The context in each provider's messages, checked by that provider's own types."""

import json
from copy import deepcopy
from functools import cache
from itertools import pairwise

import pytest

from envhealth import api
from envhealth.api import notification_context, notify
from tests.support.readings import tick

QUOTE = "<notification_context>\nThe disk is full\n</notification_context>"
ID = "call12345"
SYSTEM, HI = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}
HELLO = {"role": "assistant", "content": "Hello"}
PICTURE = "data:image/png;base64,AAAA"


def context_of(title):
    notify(title, to="agent")
    context = notification_context()
    api.mark_read(context.ids)
    return context


@pytest.fixture
def news(sqlite):
    return context_of("The disk is full")


@pytest.fixture
def later(news):
    return context_of("Redis is down")


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def text(words, kind="text"):
    return {"type": kind, "text": words}


FUNCTION = {"id": ID, "type": "function", "function": {"name": "look", "arguments": "{}"}}
CALL = {"role": "assistant", "content": None, "tool_calls": [FUNCTION]}
RESULT = {"role": "tool", "tool_call_id": ID, "content": "42"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": ID, "name": "f", "input": {}}]}
USED = user({"type": "tool_result", "tool_use_id": ID, "content": "42"})
ITEM = {"type": "function_call", "call_id": ID, "name": "look", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": ID, "output": "42"}

CHAT = {
    "first turn": [SYSTEM, HI],
    "later turn": [SYSTEM, HI, HELLO, HI],
    "blocks": [user(text("See"), {"type": "image_url", "image_url": {"url": PICTURE}})],
    "tool loop": [SYSTEM, HI, CALL, RESULT],
}
ANTHROPIC = {
    "first turn": [HI],
    "later turn": [HI, HELLO, HI],
    "blocks": [user(text("See") | {"cache_control": {"type": "ephemeral"}})],
    "tool loop": [HI, USE, USED],
}
RESPONSES = CHAT | {
    "blocks": [user({"type": "input_image", "image_url": PICTURE, "detail": "low"})],
    "tool loop": [HI, ITEM, OUTPUT],
    "tool blocks": [HI, ITEM, OUTPUT | {"output": [text("42", "input_text")]}],
}


@cache
def adapter(message_type):
    from pydantic import TypeAdapter

    return TypeAdapter(list[message_type], config={"extra": "forbid"})


def strictly(message_type, messages):
    # The SDKs type their lists as iterables, which pydantic checks only as they are read.
    checked = adapter(message_type).validate_python(messages)
    assert json.loads(json.dumps(checked, default=list)) == messages


def openai_chat(messages):
    from openai.types.chat import ChatCompletionMessageParam

    strictly(ChatCompletionMessageParam, messages)


def openai_responses(messages):
    from openai.types.responses import ResponseInputItemParam

    strictly(ResponseInputItemParam, messages)


def anthropic(messages):
    from anthropic.types import MessageParam

    strictly(MessageParam, messages)
    alternating(messages)
    for call, answer in pairwise(messages):
        assert call != USE or answer["content"][0]["type"] == "tool_result"


def mistral(messages):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.protocol.instruct.validator import MistralRequestValidatorV3, ValidationMode

    request = ChatCompletionRequest(model="any", messages=messages)
    MistralRequestValidatorV3(ValidationMode.serving).validate_request(request)


def alternating(messages):
    roles = [message["role"] == "assistant" for message in messages if message != SYSTEM]
    assert roles == [n % 2 == 1 for n in range(len(roles))]


PROVIDERS = {
    openai_chat: CHAT,
    openai_responses: RESPONSES,
    anthropic: ANTHROPIC,
    mistral: CHAT,
    alternating: CHAT,
}


@pytest.mark.parametrize(
    ("validate", "turn"), [(check, turn) for check, turns in PROVIDERS.items() for turn in turns]
)
def test_the_request_stays_valid_and_later_calls_only_append(news, later, validate, turn):
    given = deepcopy(PROVIDERS[validate][turn])
    once = news.attach(given)
    validate(once)
    assert given == PROVIDERS[validate][turn]
    assert (once[:-1], once[-1].keys()) == (given[:-1], given[-1].keys())
    assert "The disk is full" in str(once[-1])

    stored = json.loads(json.dumps(once))
    assert news.attach(stored) == stored
    assert news.attach([*stored, HELLO, HI]) == [*stored, HELLO, HI]
    assert later.attach([*stored, HELLO, HI]) == [*stored, HELLO, *later.attach([HI])]
    assert notification_context().attach([*stored, HELLO, HI]) == [*stored, HELLO, HI]


@pytest.mark.parametrize("content", [None, "42", [text("42")]])
def test_after_anthropics_tool_calls_the_text_is_inside_the_last_result(news, content):
    (first,) = USED["content"]
    last = {"type": "tool_result", "tool_use_id": ID} | ({"content": content} if content else {})
    attached = news.attach([HI, USE, user(first, last)])
    anthropic(attached)
    kept, extended = attached[-1]["content"]
    assert (kept, "The disk is full" in str(extended["content"])) == (first, True)


SCREENSHOT = {"type": "computer_screenshot", "image_url": PICTURE}


@pytest.mark.parametrize(
    "output",
    [
        {"type": "computer_call_output", "call_id": ID, "output": SCREENSHOT},
        {"type": "mcp_approval_response", "approval_request_id": ID, "approve": True},
        {"type": "local_shell_call_output", "id": ID, "output": "{}"},
    ],
)
def test_a_responses_output_that_takes_no_text_is_followed_by_a_message(news, output):
    attached = news.attach([output])
    openai_responses(attached)
    assert attached == [output, {"role": "user", "content": news.text}] == news.attach(attached)


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize(
    "part", [{"text": "Hi"}, {"function_response": {"name": "look", "response": {"output": 42}}}]
)
def test_gemini(news, part, as_objects):
    from google.genai.types import Content

    message = {"role": "user", "parts": [part]}
    given = [Content(**message) if as_objects else message]
    attached = news.attach(given)
    dumped = Content.model_validate(attached[0]).model_dump(exclude_none=True)

    assert Content.model_validate(given[0]).model_dump(exclude_none=True) == message
    assert "The disk is full" in str(dumped["parts"][-1])
    assert len(dumped["parts"]) == (2 if "text" in part else 1)
    assert news.attach(attached) == attached


TOOL_RESULT = {"toolResult": {"toolUseId": ID, "content": [{"json": {"answer": 42}}]}}
CACHE_POINT = {"cachePoint": {"type": "default"}}


@pytest.mark.parametrize("blocks", [[{"text": "Hi"}], [TOOL_RESULT], [TOOL_RESULT, CACHE_POINT]])
def test_bedrock(news, blocks):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    converse = get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    attached = news.attach([user(*blocks)])
    validate_parameters({"modelId": "any", "messages": attached}, converse.input_shape)
    assert "The disk is full" in str(attached)
    assert len(attached[0]["content"]) == len(blocks) + (TOOL_RESULT not in blocks)
    assert news.attach(attached) == attached


def test_langchains_prompt_value(news):
    from langchain_core.prompts import ChatPromptTemplate

    value = ChatPromptTemplate([("system", "Be brief."), ("human", "Hi")]).invoke({})
    assert [message.text for message in news.attach(value)] == ["Be brief.", f"Hi\n\n{news.text}"]


@pytest.mark.parametrize("given", [[], [SYSTEM], [HI, HELLO], [{"from": "me"}], [{"role": "user"}]])
def test_notices_stay_unread_if_the_text_cannot_be_placed(sqlite, caplog, given):
    notify("Look")
    context = notification_context()
    assert (len(context.ids), context.attach(given), context.ids) == (1, given, [])
    assert "was not attached" in caplog.text


@pytest.mark.parametrize("turn", CHAT)
def test_langchains_messages_keep_their_class_and_the_originals_are_untouched(news, later, turn):
    from langchain_core.messages import convert_to_messages, convert_to_openai_messages

    given = convert_to_messages(CHAT[turn])
    attached = later.attach(news.attach(given))
    assert given == convert_to_messages(CHAT[turn])
    assert attached == convert_to_messages(later.attach(news.attach(CHAT[turn])))
    assert attached[-1].text.endswith(later.text)
    openai_chat(convert_to_openai_messages(attached))


@pytest.mark.parametrize("last", ["Hi", ("human", "Hi"), {"type": "human", "content": "Hi"}])
def test_langchains_shorthands(news, last):
    from langchain_core.messages import convert_to_messages

    attached = news.attach([("system", "Be brief."), last])
    assert convert_to_messages(attached)[1].text.endswith(news.text)
    assert news.attach(attached) == attached


def test_an_sdks_reply_passes_through(sqlite):
    from anthropic.types import ToolUseBlock
    from openai.types.chat import ChatCompletionMessage

    reply = ChatCompletionMessage(**CALL)
    blocks = {"role": "assistant", "content": [ToolUseBlock(**USE["content"][0])]}
    notify("Look")
    for history in ([HI, reply, RESULT], [HI, blocks, USED]):
        assert notification_context().attach(history)[1] is history[1]


@pytest.mark.parametrize("quote", [QUOTE, QUOTE[:30], QUOTE[30:]])
@pytest.mark.parametrize("has_news", [True, False])
def test_text_that_quotes_one_of_our_blocks_is_untouched(later, quote, has_news):
    context = later if has_news else notification_context()
    asked = {"role": "user", "content": f"What does this mean?\n\n{quote}"}
    *earlier, last = context.attach([asked, CALL, RESULT | {"content": quote}])
    assert (earlier, last["content"][: len(quote)]) == ([asked, CALL], quote)
    assert last["content"].endswith(context.text)


@pytest.mark.parametrize("wrong", [None, "Hi", HI, 5, [HI, None]])
def test_what_is_not_a_list_of_messages_is_refused(news, wrong):
    with pytest.raises(ValueError, match=r"messages(\[1\])? must be"):
        news.attach(wrong)


def test_the_all_clear_is_said_once_and_only_after_trouble_that_the_checks_found(sqlite, clock):
    def turn():
        context = api.notification_context()
        history[:] = context.attach([*history, "Hi"])
        api.mark_read(context.ids)
        return history[-1]

    history = []
    tick()
    api.notify("Backups are failing", severity="critical")
    assert ("Backups are failing" in turn(), turn()) == (True, "Hi")
    tick(disk_free_band=0)
    turn()
    tick()
    assert ("All clear" in turn(), turn()) == (True, "Hi")


SUMMARY = {"type": "compaction", "content": "We talked."}


@pytest.mark.parametrize(
    ("reply", "is_added"),
    [
        ({"role": "assistant", "content": [SUMMARY, text("Hello")]}, True),
        ({"type": "compaction", "id": ID, "encrypted_content": "AAAA"}, True),
        ({"role": "assistant", "content": [SUMMARY | {"content": None}]}, False),
    ],
    ids=["Anthropic", "OpenAI", "one that failed"],
)
def test_a_condition_is_given_again_after_a_compaction(sqlite, reply, is_added):
    from anthropic.types.beta import BetaMessageParam

    tick(disk_free_band=0)
    history = notification_context().attach([*notification_context().attach([HI]), reply, HI])
    strictly(BetaMessageParam, history) if "role" in reply else openai_responses(history)
    assert ("The disk is almost full" in history[-1]["content"]) == is_added
    assert notification_context().attach([*history, HELLO, HI])[-1] == HI


@pytest.mark.parametrize(
    "block",
    [
        {"type": "search_result", "source": "s", "title": "t", "content": [text("42")]},
        {"type": "tool_reference", "tool_name": "look"},
    ],
)
def test_text_goes_after_a_result_that_may_hold_none(news, block):
    result = {"type": "tool_result", "tool_use_id": ID, "content": [block]}
    attached = news.attach([HI, USE, user(result)])
    anthropic(attached)
    assert attached[-1] == user(result, text(news.text))


def test_a_result_for_the_models_own_code_is_untouched_and_the_notices_wait(sqlite):
    caller = {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}
    history = [HI, USE | {"content": [USE["content"][0] | {"caller": caller}]}, USED]
    anthropic(history)
    notify("Look")
    context = notification_context()
    assert (context.attach(history), context.ids) == (history, [])
    assert "Look" in notification_context().attach([*history, HELLO, HI])[-1]["content"]


@pytest.mark.parametrize(
    "step",
    [
        {"type": "user_input", "content": [text("Hi")]},
        *(
            {"type": "function_result", "call_id": ID, "result": result}
            for result in ("42", [text("42")], {"answer": 42})
        ),
    ],
)
def test_geminis_interactions(news, step):
    from google.genai.interactions import FunctionResultStep, UserInputStep

    step_type = UserInputStep if step["type"] == "user_input" else FunctionResultStep
    for given in (step, step_type(**step)):
        attached = news.attach([given])
        assert "The disk is full" in step_type.model_validate(attached[0]).model_dump_json()
        assert news.attach(attached) == attached


def test_the_time_is_given_when_the_last_one_is_an_hour_old_or_from_yesterday(sqlite, clock):
    def turn(at, **options):
        clock.move_to(f"2027-01-{at}+08:00")
        api.system_prompt("c")
        history[:] = notification_context("c").attach([*history, "Hi"], **options)
        return history[-1].partition("</now>")[0].partition("<now>")[2]

    history = []
    tick()
    assert [turn(at) for at in ("04T12:00", "04T12:10")] == ["", ""]
    assert turn("04T23:50") == "Monday 2027-01-04 23:50 +08:00"
    assert (turn("04T23:55"), turn("05T00:01", time=False)) == ("", "")
    assert turn("05T00:05") == "Tuesday 2027-01-05 00:05 +08:00"
