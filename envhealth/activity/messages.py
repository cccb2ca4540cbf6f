"""What a host says of a message, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.utils import timezone

from envhealth.core.text import shorten
from envhealth.infra import validate
from envhealth.infra.errors import InvalidInputError

ROLES = ("user", "agent", "assistant", "tool", "system")
KINDS = ("chat", "debug", "cron")
FIELDS = ("conversation", "role", "at", "kind", "message_id")


@dataclass(frozen=True)
class Entry:
    conversation: str
    role: str
    at: datetime
    kind: str
    message_id: str | None


def parse(message: Mapping[str, Any], name: str = "") -> Entry:
    """`name` is how errors call the message, such as `messages[3]`."""
    if not isinstance(message, Mapping):
        raise InvalidInputError(name, f"must be a mapping, not {type(message).__name__}.")
    prefix = f"{name}." if name else ""
    for field in message:
        if field not in FIELDS:
            shown = shorten(ascii(field).strip("'"), 40)
            raise InvalidInputError(prefix + shown, f"is not one of {', '.join(FIELDS)}.")
    message_id = message.get("message_id")
    return Entry(
        validate.key(prefix + "conversation", message.get("conversation", "")),
        validate.choice(prefix + "role", message.get("role"), ROLES),
        _moment(prefix + "at", message.get("at")),
        validate.choice(prefix + "kind", message.get("kind", "chat"), KINDS),
        None if message_id in (None, "") else validate.key(prefix + "message_id", message_id),
    )


def _moment(field: str, value: object) -> datetime:
    if value is None:
        return timezone.now()
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise InvalidInputError(field, "must be like 2027-01-04T07:00:00+08:00.") from None
    if not isinstance(value, datetime):
        raise InvalidInputError(field, f"must be a datetime, not {type(value).__name__}.")
    if timezone.is_naive(value):
        raise InvalidInputError(field, f"is a naive datetime ({value}); give it a time zone.")
    if not 1980 <= value.year <= 2999:
        raise InvalidInputError(field, f"must be in the years 1980 to 2999, not {value.year}.")
    return value.astimezone(UTC)
