"""Validating and recording the user's messages. Only their times are stored, and no text."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils import timezone

from envhealth.activity import tables
from envhealth.activity.tables import Entry
from envhealth.core.text import shorten
from envhealth.infra import validate
from envhealth.infra.db import BusyError, run_query, unless_misconfigured, with_lock_timeout
from envhealth.infra.errors import InvalidInputError

ROLES = ("user", "agent", "assistant", "tool", "system")
KINDS = ("chat", "debug", "cron")
FIELDS = ("conversation", "role", "at", "kind", "message_id")


def record_message(
    conversation: str | int | UUID,
    role: str,
    at: datetime | None = None,
    kind: str = "chat",
    message_id: str | int | UUID | None = None,
) -> bool:
    """Return whether the message counts as new activity."""
    message = dict(zip(FIELDS, (conversation, role, at, kind, message_id), strict=True))
    return bool(_record([_parse_message(message)]))


def record_messages(messages: Iterable[Mapping[str, Any]]) -> int:
    """Record all or none. Each has `record_message`'s arguments. Return how many count as new."""
    listed = validate.batch("messages", messages)
    return _record([_parse_message(item, f"messages[{n}]") for n, item in enumerate(listed)])


@unless_misconfigured(int)
def _record(entries: list[Entry]) -> int:
    # Other roles are not counted, but their messages can mark a conversation as debug or cron.
    entries = [entry for entry in entries if entry.role == "user" or entry.kind != "chat"]
    if not entries:
        return 0
    try:
        return with_lock_timeout(lambda: tables.store(entries))
    except BusyError:
        return run_query(lambda: tables.store_unchecked(entries), atomic=True)


def _parse_message(message: Mapping[str, Any], name: str = "") -> Entry:
    """`name` is how error messages refer to it, such as `messages[3]`."""
    if not isinstance(message, Mapping):
        raise InvalidInputError(name, f"must be a mapping, not {type(message).__name__}.")
    prefix = f"{name}." if name else ""
    for field in message:
        if field not in FIELDS:
            shown = shorten(ascii(field).strip("'"), 40)
            raise InvalidInputError(prefix + shown, f"is not one of {', '.join(FIELDS)}.")
    at, message_id = message.get("at"), message.get("message_id")
    return Entry(
        validate.key(prefix + "conversation", message.get("conversation", "")),
        validate.choice(prefix + "role", message.get("role"), ROLES),
        timezone.now() if at is None else validate.moment(prefix + "at", at),
        validate.choice(prefix + "kind", message.get("kind", "chat"), KINDS),
        None if message_id in (None, "") else validate.key(prefix + "message_id", message_id),
    )
