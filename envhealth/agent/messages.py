"""Putting the context into a list of chat messages, in whichever form a provider takes them."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

from envhealth.infra.errors import InvalidInputError

NAME = "notification_context"
SPEAKERS = ("user", "human", "tool", "function")
TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")  # in OpenAI's Responses
RESPONSES_BLOCKS = ("input_text", "input_image", "input_file")

# This line lets a later call take out exactly what was attached, even from a stored history.
_SEAM = "\n\n<!-- envhealth: {} characters -->\n"
_FIND_SEAM = re.compile(_SEAM.format(r"([0-9]{1,9})"))


def checked(messages: Iterable[Any]) -> list[Any]:
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInputError("messages", f"must be a list, not {type(messages).__name__}.")
    listed = list(messages)
    for n, message in enumerate(listed):
        if isinstance(message, int | float | bytes | None):
            raise InvalidInputError(
                f"messages[{n}]", f"must be a message, not {type(message).__name__}."
            )
    return listed


def attach(messages: list[Any], text: str) -> list[Any]:
    """Join the text to the last message from the user or a tool, and take it out of any other."""
    result = list(messages)
    for n, message in reversed(list(enumerate(messages))):
        if (content := _content(message)) is None:
            continue
        changed = _detached(content)
        if text:
            addition = _SEAM.format(len(text)) + text
            changed += addition if isinstance(content, str) else [_block(message, addition)]
            text = ""
        if changed != content:
            result[n] = _with_content(message, changed)
    return result


def inject(messages: list[Any], text: str) -> list[Any]:
    """Put the text in a message of its own, before the last one that the user wrote."""
    kept = [m for m in messages if (_role(m), _get(m, "name")) != ("assistant", NAME)]
    if text:
        written = [n for n, message in enumerate(kept) if _is_written_by_user(message)]
        place = written[-1] if written else len(kept)
        while not written and place and _calls_a_tool(kept[place - 1]):
            place -= 1
        kept.insert(place, {"role": "assistant", "name": NAME, "content": text})
    return kept


def _get(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def _role(message: Any) -> Any:
    """LangChain has `type` in place of `role`, and also takes (role, content) and plain text."""
    match message:
        case str():
            return "user"
        case (role, _):
            return role
    return _get(message, "role") or _get(message, "type")


def _content(message: Any) -> Any:
    """The text or the blocks of a message from the user or a tool, or else None."""
    if _role(message) not in (*SPEAKERS, *TOOL_OUTPUTS):
        return None
    match message:
        case str(content) | (_, content):
            pass
        case _:
            content = _get(message, _field(message))
    if isinstance(content, list | tuple):
        return list(content)
    return content if isinstance(content, str) else None


def _with_content(message: Any, content: Any) -> Any:
    match message:
        case str():
            return content
        case (role, _):
            return role, content
        case Mapping():
            return {**message, _field(message): content}
    changed = copy(message)
    setattr(changed, _field(message), content)
    return changed


def _field(message: Any) -> str:
    return "output" if _role(message) in TOOL_OUTPUTS else "content"


def _block_types(message: Any) -> list[Any]:
    content = _get(message, "content")
    return [_get(block, "type") for block in content] if isinstance(content, list | tuple) else []


def _block(message: Any, text: str) -> dict[str, str]:
    is_item = _get(message, "type") in ("message", *TOOL_OUTPUTS)
    is_responses = is_item or any(kind in RESPONSES_BLOCKS for kind in _block_types(message))
    return {"type": "input_text" if is_responses else "text", "text": text}


def _detached(content: Any) -> Any:
    if isinstance(content, str):
        seam = _FIND_SEAM.search(content)
        if seam is None or (end := seam.end() + int(seam[1])) > len(content):
            return content
        return content[: seam.start()] + content[end:]
    blocks = []
    for block in content:
        text = block.get("text") if isinstance(block, Mapping) else None
        if not isinstance(text, str) or (rest := _detached(text)) == text:
            blocks.append(block)
        elif rest:
            blocks.append({**block, "text": rest})
    return blocks


def _is_written_by_user(message: Any) -> bool:
    """Anthropic sends a tool's results in the user's name."""
    return _role(message) in ("user", "human") and "tool_result" not in _block_types(message)


def _calls_a_tool(message: Any) -> bool:
    is_call = _role(message) in ("function_call", "custom_tool_call")
    return is_call or bool(_get(message, "tool_calls")) or "tool_use" in _block_types(message)
