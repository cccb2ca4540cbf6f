"""Cleaning text from outside, so that it is safe to store and to show."""

import re

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Control characters can command a terminal, and invisible ones can hide text from a person but not
# from a model. Group 1 matches the legitimate uses: subdivision flags and variation selectors.
_INVISIBLE = re.compile(
    "(\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"
    "|(?<=[^\x00-\x7f])(?<![\ufe00-\ufe0f\U000e0000-\U000e01ef])[\ufe00-\ufe0f\U000e0100-\U000e01ef]"
    "|\ufe0f(?=\u20e3))"
    "|[\x01-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f\u061c\u200e\u200f\u202a-\u202e\u2061-\u206f"
    "\ufe00-\ufe0f\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
# Special tokens that the chat templates of open models use to separate speakers.
_ANGLED_TOKEN = re.compile(r"<(?=[|｜]|/?(?:s|bos|eos|SYS|(?:start|end)_of_turn)>)")
_SQUARE_TOKEN = re.compile(r"\[(/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+))\]")


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL rejects, and lone surrogates, which UTF-8 cannot hold."""
    return _UNSTORABLE.sub("\ufffd", text)


def harmless(text: str) -> str:
    """Remove control characters and defuse chat-template tokens. Emoji and all scripts are kept."""
    visible = _INVISIBLE.sub(r"\1", storable("\n".join(text.splitlines())))
    return _SQUARE_TOKEN.sub(r"(\1)", _ANGLED_TOKEN.sub("‹", visible))


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(value: object) -> str:
    """A wrong value, for an error message."""
    return shorten(repr(value), 60)


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text") from None
