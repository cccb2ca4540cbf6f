"""Reading and extending a list of chat messages, in whichever form a provider takes them.

Messages may be dicts or an SDK's objects. They are copied, and never changed in place.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Any

from envhealth.infra.errors import InvalidInputError

NAME = "notification_context"
OPENING, CLOSING = f"<{NAME}>\n", f"\n</{NAME}>"

SPEAKERS = ("user", "human", "tool", "function")
INSTRUCTIONS = ("system", "developer")
# In OpenAI's Responses, these two kinds of tool output take free text, and the others do not.
TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
RESPONSES_BLOCKS = ("input_text", "input_image", "input_file")
GEMINI_RESULTS = ("function_response", "functionResponse")
# Every field in which `append` may have put text, or that leads to one.
TEXT_FIELDS = (
    "content",
    "output",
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


def newest_block(messages: list[Any]) -> str | None:
    """The last whole context block in the messages from the user and from tools."""
    for message in filter(_is_input, reversed(messages)):
        for text in reversed(list(_texts(message))):
            before, closing, _ = text.rpartition(CLOSING)
            _, opening, inside = before.rpartition(OPENING)
            if opening:
                return opening + inside + closing
    return None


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
    """The tool result with the text inside it, or None if the block is not a tool result."""
    if _get(block, "type") == "tool_result":  # Anthropic
        content = _get(block, "content") or ""
        added = {"type": "text", "text": text}
        return _with(block, "content", _extended_content(content, text, added))
    if result := _get(block, "toolResult"):  # Bedrock
        content = [*_get(result, "content"), {"text": text}]
        return _with(block, "toolResult", _with(result, "content", content))
    for field in GEMINI_RESULTS:
        if result := _get(block, field):
            response = dict(_get(result, "response") or {})
            response[NAME] = _joined(response.get(NAME, ""), text)
            return _with(block, field, _with(result, "response", response))
    return None


def _text_block(content: Any, text: str) -> dict[str, str]:
    """A text block of the same family as the blocks in `content`."""
    blocks = content if isinstance(content, list | tuple) else []
    if any(isinstance(block, Mapping) and "type" not in block for block in blocks):  # Bedrock
        return {"text": text}
    is_responses = any(_get(block, "type") in RESPONSES_BLOCKS for block in blocks)
    return {"type": "input_text" if is_responses else "text", "text": text}


def _joined(earlier: str, text: str) -> str:
    return f"{earlier}\n\n{text}" if earlier else text


def _texts(item: Any) -> Iterator[str]:
    """All the text in a message or a block, in order."""
    if isinstance(item, str):
        yield item
    elif isinstance(item, list | tuple):
        for member in item:
            yield from _texts(member)
    elif item is not None:
        yield from _texts([_get(item, field) for field in TEXT_FIELDS])


def _get(item: Any, field: str) -> Any:
    return item.get(field) if isinstance(item, Mapping) else getattr(item, field, None)


def _with(item: Any, field: str, value: object) -> Any:
    if isinstance(item, Mapping):
        return {**item, field: value}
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
    return role in SPEAKERS or role.endswith(("_output", "_approval_response"))
