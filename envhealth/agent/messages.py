"""Reading and extending a list of chat messages, in whichever form a provider takes them.

Messages may be dicts or an SDK's objects. They are copied, and never changed in place.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from envhealth.infra.errors import InvalidInputError

NAME = "notification_context"
OPENING, CLOSING = f"<{NAME}>\n", f"\n</{NAME}>"

_OURS = re.compile(
    rf"<now>[^<>]* (?P<time>2[\d-]{{9}} [\d:]{{5}} [+-][\d:]{{5}})</now>"
    rf"|{OPENING}(?:(?!{OPENING}).)*?{CLOSING}",
    re.DOTALL,
)
GEMINI_STEPS = ("user_input", "function_result")  # in its Interactions API
USERS = ("user", "human", "user_input")
SPEAKERS = (*USERS, "tool", "function", "function_result")
INSTRUCTIONS = ("system", "developer")
# In OpenAI's Responses, these two kinds of tool output take free text, and the others do not.
TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
RESPONSES_BLOCKS = ("input_text", "input_image", "input_file")
ALONE_IN_A_RESULT = ("search_result", "tool_reference")  # Anthropic refuses text beside these
GEMINI_RESULTS = ("function_response", "functionResponse")
# Every field in which `append` may have put text, or that leads to one.
TEXT_FIELDS = (
    "content",
    "output",
    "result",
    "parts",
    "text",
    "toolResult",
    *GEMINI_RESULTS,
    "response",
    NAME,
)


def checked(messages: Iterable[Any]) -> list[Any]:
    if hasattr(messages, "to_messages"):  # LangChain's PromptValue
        messages = messages.to_messages()
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInputError("messages", f"must be a list, not {type(messages).__name__}.")
    listed = list(messages)
    for n, message in enumerate(listed):
        if isinstance(message, int | float | bytes | None):
            raise InvalidInputError(
                f"messages[{n}]", f"must be a message, not {type(message).__name__}."
            )
    return listed


@dataclass(frozen=True)
class Earlier:
    """A block in the history."""

    text: str
    is_in_tool_result: bool  # where the provider may have cleared it


def visible(messages: list[Any]) -> tuple[list[Earlier], int | None]:
    """The blocks since the last compaction, oldest first, and the last time that was given."""
    compactions = [n for n, message in enumerate(messages) if _is_compaction(message)]
    blocks, last_time = [], None
    for message in filter(_is_input, messages[max(compactions, default=0) :]):
        for text, is_in_tool_result in _texts(message, _role(message) not in USERS):
            for found in _OURS.finditer(text):
                if not found["time"]:
                    blocks.append(Earlier(found[0], is_in_tool_result))
                    continue
                with suppress(ValueError):  # someone has made it up
                    given = datetime.strptime(found["time"], "%Y-%m-%d %H:%M %z")
                    last_time = int(given.timestamp())
    return blocks, last_time


def ends_with_user(messages: list[Any]) -> bool:
    """Whether the model is about to answer the user, and not a tool."""
    spoken = [message for message in messages if _role(message) not in INSTRUCTIONS]
    if not spoken or _role(spoken[-1]) not in USERS:
        return False
    parts = _blocks(spoken[-1]) or _get(spoken[-1], "parts") or ()
    parts = [part for part in parts if not _get(part, "cachePoint")]
    return not (parts and _is_tool_result(parts[-1]))


def goes_to_code(messages: list[Any]) -> bool:
    """Whether the last message answers a tool call that the model's own program has made."""
    last, answered = messages[-1] if messages else None, set()
    for item in (last, *_blocks(last)):
        answered |= {_get(item, "call_id"), _get(item, "tool_use_id")} - {None}
    calls = (item for message in messages for item in (message, *_blocks(message)))
    return bool(answered) and any(
        _get(_get(call, "caller"), "type") not in (None, "direct")
        and (_get(call, "call_id") or _get(call, "id")) in answered
        for call in calls
    )


def _is_compaction(message: Any) -> bool:
    """The provider drops all that comes before one. Anthropic's has no content if it failed."""
    items = [message, *_blocks(message)]
    # LangChain wraps a block that it does not know.
    items += [_get(item, "value") for item in items if _get(item, "type") == "non_standard"]
    return any(
        _get(item, "type") == "compaction"
        and (_get(item, "content") or _get(item, "encrypted_content"))
        for item in items
    )


def _is_tool_result(block: Any) -> bool:
    fields = ("toolResult", *GEMINI_RESULTS)
    return _get(block, "type") == "tool_result" or any(_get(block, field) for field in fields)


def _blocks(message: Any) -> Sequence[Any]:
    content = _get(message, "content")
    return content if isinstance(content, list | tuple) else ()


def append(messages: list[Any], text: str) -> list[Any] | None:
    """Add the text to the message that the model is about to answer. None if there is none."""
    spoken = [n for n, message in enumerate(messages) if _role(message) not in INSTRUCTIONS]
    if not spoken or not _is_input(last := messages[spoken[-1]]):
        return None
    if _role(last) not in (*SPEAKERS, *TEXT_OUTPUTS):  # such as a screenshot or an approval
        return [*messages, {"role": "user", "content": text}]
    try:
        extended = _extended_message(last, text)
    except (AttributeError, TypeError, ValueError):  # an unknown form, or an immutable object
        return None
    return [extended if n == spoken[-1] else message for n, message in enumerate(messages)]


def _extended_message(message: Any, text: str) -> Any:
    match message:
        case str():
            return _joined(message, text)
        case (role, content):
            return role, _extended_content(content, text, _text_block(content, text))
    if parts := _get(message, "parts"):  # Gemini
        is_object = not isinstance(parts[-1], str | Mapping)
        part = type(parts[-1])(text=text) if is_object else {"text": text}
        return _with(message, "parts", _extended_content(parts, text, part))
    if _role(message) == "function_result":  # Gemini's Interactions
        result = _get(message, "result")
        if not isinstance(result, str | list | tuple):
            return _with(message, "result", _extended_mapping(dict(result), text))
        added = _extended_content(result, text, {"type": "text", "text": text})
        return _with(message, "result", added)
    field = "output" if _role(message) in TEXT_OUTPUTS else "content"
    content = _get(message, field)
    is_item = _get(message, "type") in ("message", *TEXT_OUTPUTS)
    block = {"type": "input_text", "text": text} if is_item else _text_block(content, text)
    return _with(message, field, _extended_content(content, text, block))


def _extended_content(content: Any, text: str, block: Any) -> Any:
    """Add the text to a string, or inside a final tool result, or else add `block`."""
    if isinstance(content, str):
        return _joined(content, text)
    if not isinstance(content, list | tuple):
        raise TypeError("the content is neither text nor a list")
    blocks = list(content)
    # Bedrock's cache points are only markers, and may follow the results.
    places = [n for n, other in enumerate(blocks) if not _get(other, "cachePoint")]
    if places and (result := _extended_result(blocks[places[-1]], text)):
        blocks[places[-1]] = result
        return blocks
    return [*blocks, block]


def _extended_result(block: Any, text: str) -> Any:
    """The tool result with the text inside it, or None if the block takes no text."""
    if _get(block, "type") == "tool_result":  # Anthropic
        content = _get(block, "content") or ""
        if any(_get(part, "type") in ALONE_IN_A_RESULT for part in _blocks(block)):
            return None
        added = {"type": "text", "text": text}
        return _with(block, "content", _extended_content(content, text, added))
    if result := _get(block, "toolResult"):  # Bedrock
        content = [*_get(result, "content"), {"text": text}]
        return _with(block, "toolResult", _with(result, "content", content))
    for field in GEMINI_RESULTS:
        if result := _get(block, field):
            response = _extended_mapping(_get(result, "response") or {}, text)
            return _with(block, field, _with(result, "response", response))
    return None


def _extended_mapping(result: Mapping[str, Any], text: str) -> dict[str, Any]:
    return {**result, NAME: _joined(result.get(NAME, ""), text)}


def _text_block(content: Any, text: str) -> dict[str, str]:
    """A text block of the same family as the blocks in `content`."""
    blocks = content if isinstance(content, list | tuple) else []
    if any(isinstance(block, Mapping) and "type" not in block for block in blocks):  # Bedrock
        return {"text": text}
    is_responses = any(_get(block, "type") in RESPONSES_BLOCKS for block in blocks)
    return {"type": "input_text" if is_responses else "text", "text": text}


def _joined(earlier: str, text: str) -> str:
    return f"{earlier}\n\n{text}" if earlier else text


def _texts(item: Any, is_in_tool_result: bool) -> Iterator[tuple[str, bool]]:
    """All the text in a message or a block, in order, and whether it is in a tool's result."""
    if isinstance(item, str):
        yield item, is_in_tool_result
    elif isinstance(item, list | tuple):
        for member in item:
            yield from _texts(member, is_in_tool_result)
    elif item is not None:
        fields = [_get(item, field) for field in TEXT_FIELDS]
        yield from _texts(fields, is_in_tool_result or _is_tool_result(item))


def _get(item: Any, field: str) -> Any:
    return item.get(field) if isinstance(item, Mapping) else getattr(item, field, None)


def _with(item: Any, field: str, value: object) -> Any:
    if isinstance(item, Mapping):
        return {**item, field: value}
    if _role(item) in GEMINI_STEPS:  # its SDK cannot serialise a dict among its own objects
        return type(item)(**dict(item) | {field: value})
    changed = copy(item)
    setattr(changed, field, value)
    return changed


def _role(message: Any) -> str:
    """LangChain and Responses use `type` for the role, and Gemini's default is the user."""
    match message:
        case str():
            return "user"
        case (role, _):
            return str(role)
    default = "user" if _get(message, "parts") else ""
    return str(_get(message, "role") or _get(message, "type") or default)


def _is_input(message: Any) -> bool:
    """Whether the message is from the user or a tool."""
    role = _role(message)
    return role in SPEAKERS or (
        role.endswith(("_output", "_approval_response")) and role != "model_output"
    )
