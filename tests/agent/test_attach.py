"""The context in each provider's messages, checked by that provider's own types."""

import json
from copy import deepcopy
from functools import cache
from itertools import pairwise

import pytest

from envhealth import api
from envhealth.agent.block import NotificationContext
from envhealth.api import notification_context, notify
from tests.support.readings import tick

NEWS = NotificationContext("<notification_context>\nThe disk is full\n</notification_context>")
LATER = NotificationContext("<notification_context>\nRedis is down\n</notification_context>")
ID = "call12345"
SYSTEM, HI = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}
HELLO = {"role": "assistant", "content": "Hello"}
PICTURE = "data:image/png;base64,AAAA"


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
def test_the_request_stays_valid_and_later_calls_only_append(validate, turn):
    given = deepcopy(PROVIDERS[validate][turn])
    once = NEWS.attach(given)
    validate(once)
    assert given == PROVIDERS[validate][turn]
    assert (once[:-1], once[-1].keys()) == (given[:-1], given[-1].keys())
    assert "The disk is full" in str(once[-1])

    stored = json.loads(json.dumps(once))
    assert NEWS.attach(stored) == stored
    assert NEWS.attach([*stored, HELLO, HI]) == [*stored, HELLO, HI]
    assert LATER.attach([*stored, HELLO, HI]) == [*stored, HELLO, *LATER.attach([HI])]
    cleared = NotificationContext().attach([*stored, HELLO, HI])
    assert (cleared[:-1], "All clear" in cleared[-1]["content"]) == ([*stored, HELLO], True)
    assert NotificationContext().attach([*cleared, HELLO, HI]) == [*cleared, HELLO, HI]


@pytest.mark.parametrize("content", [None, "42", [text("42")]])
def test_after_anthropics_tool_calls_the_text_is_inside_the_last_result(content):
    (first,) = USED["content"]
    last = {"type": "tool_result", "tool_use_id": ID} | ({"content": content} if content else {})
    attached = NEWS.attach([HI, USE, user(first, last)])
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
def test_a_responses_output_that_takes_no_text_is_followed_by_a_message(output):
    attached = NEWS.attach([output])
    openai_responses(attached)
    assert attached == [output, {"role": "user", "content": NEWS.text}] == NEWS.attach(attached)


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize(
    "part", [{"text": "Hi"}, {"function_response": {"name": "look", "response": {"output": 42}}}]
)
def test_gemini(part, as_objects):
    from google.genai.types import Content

    message = {"role": "user", "parts": [part]}
    given = [Content(**message) if as_objects else message]
    attached = NEWS.attach(given)
    dumped = Content.model_validate(attached[0]).model_dump(exclude_none=True)

    assert Content.model_validate(given[0]).model_dump(exclude_none=True) == message
    assert "The disk is full" in str(dumped["parts"][-1])
    assert len(dumped["parts"]) == (2 if "text" in part else 1)
    assert NEWS.attach(attached) == attached


TOOL_RESULT = {"toolResult": {"toolUseId": ID, "content": [{"json": {"answer": 42}}]}}
CACHE_POINT = {"cachePoint": {"type": "default"}}


@pytest.mark.parametrize("blocks", [[{"text": "Hi"}], [TOOL_RESULT], [TOOL_RESULT, CACHE_POINT]])
def test_bedrock(blocks):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    converse = get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    attached = NEWS.attach([user(*blocks)])
    validate_parameters({"modelId": "any", "messages": attached}, converse.input_shape)
    assert "The disk is full" in str(attached)
    assert len(attached[0]["content"]) == len(blocks) + (TOOL_RESULT not in blocks)
    assert NEWS.attach(attached) == attached


def test_langchains_prompt_value():
    from langchain_core.prompts import ChatPromptTemplate

    value = ChatPromptTemplate([("system", "Be brief."), ("human", "Hi")]).invoke({})
    assert [message.text for message in NEWS.attach(value)] == ["Be brief.", f"Hi\n\n{NEWS.text}"]


@pytest.mark.parametrize("given", [[], [SYSTEM], [HI, HELLO], [{"from": "me"}], [{"role": "user"}]])
def test_notices_stay_unread_if_the_text_cannot_be_placed(sqlite, caplog, given):
    notify("Look")
    context = notification_context()
    assert (len(context.ids), context.attach(given), context.ids) == (1, given, [])
    assert "was not attached" in caplog.text


@pytest.mark.parametrize("turn", CHAT)
def test_langchains_messages_keep_their_class_and_the_originals_are_untouched(turn):
    from langchain_core.messages import convert_to_messages, convert_to_openai_messages

    given = convert_to_messages(CHAT[turn])
    attached = LATER.attach(NEWS.attach(given))
    assert given == convert_to_messages(CHAT[turn])
    assert attached == convert_to_messages(LATER.attach(NEWS.attach(CHAT[turn])))
    assert attached[-1].text.endswith(LATER.text)
    openai_chat(convert_to_openai_messages(attached))


@pytest.mark.parametrize("last", ["Hi", ("human", "Hi"), {"type": "human", "content": "Hi"}])
def test_langchains_shorthands(last):
    from langchain_core.messages import convert_to_messages

    attached = NEWS.attach([("system", "Be brief."), last])
    assert convert_to_messages(attached)[1].text.endswith(NEWS.text)
    assert NEWS.attach(attached) == attached


def test_an_sdks_reply_passes_through(sqlite):
    from anthropic.types import ToolUseBlock
    from openai.types.chat import ChatCompletionMessage

    reply = ChatCompletionMessage(**CALL)
    blocks = {"role": "assistant", "content": [ToolUseBlock(**USE["content"][0])]}
    notify("Look")
    for history in ([HI, reply, RESULT], [HI, blocks, USED]):
        assert notification_context().attach(history)[1] is history[1]


@pytest.mark.parametrize("quote", [NEWS.text, NEWS.text[:30], NEWS.text[30:]])
@pytest.mark.parametrize("context", [LATER, NotificationContext()])
def test_text_that_quotes_one_of_our_blocks_is_untouched(quote, context):
    asked = {"role": "user", "content": f"What does this mean?\n\n{quote}"}
    *earlier, last = context.attach([asked, CALL, RESULT | {"content": quote}])
    assert (earlier, last["content"][: len(quote)]) == ([asked, CALL], quote)
    assert last["content"].endswith(context.text)


@pytest.mark.parametrize("wrong", [None, "Hi", HI, 5, [HI, None]])
def test_what_is_not_a_list_of_messages_is_refused(wrong):
    with pytest.raises(ValueError, match=r"messages(\[1\])? must be"):
        NEWS.attach(wrong)


def test_the_all_clear_claims_nothing_about_a_hosts_notice(sqlite):
    tick()
    api.notify("Backups are failing", severity="critical")
    context = api.notification_context()
    history = context.attach(["Hi"])
    api.mark_read(context.ids)
    added = api.notification_context().attach([*history, "And now?"])[-1]
    assert ("from the checks" in added, "is over" in added) == (True, False)
