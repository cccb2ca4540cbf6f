"""Recording that the user wrote. No text is stored."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any
from uuid import UUID

from envhealth.activity import messages as parsing
from envhealth.activity import tables
from envhealth.activity.messages import Entry
from envhealth.conf import conf
from envhealth.infra import validate
from envhealth.infra.db import attempt, retrying
from envhealth.models import WaitingMessage
from envhealth.servers.locks import BusyError, impatiently


def record_message(
    conversation: str | int | UUID,
    role: str,
    at: datetime | None = None,
    kind: str = "chat",
    message_id: str | int | UUID | None = None,
) -> bool:
    """Return whether the message counts as new activity."""
    message = dict(zip(parsing.FIELDS, (conversation, role, at, kind, message_id), strict=True))
    return bool(_record([parsing.parse(message)]))


def record_messages(messages: Iterable[Mapping[str, Any]]) -> int:
    """Record all or none. Each has `record_message`'s arguments. Return how many count as new."""
    listed = validate.batch("messages", messages)
    return _record([parsing.parse(item, f"messages[{n}]") for n, item in enumerate(listed)])


def catch_up() -> None:
    """Store the messages that had to wait. Those that still cannot be stored wait on."""
    waiting = WaitingMessage.objects.own().order_by("id")

    def move() -> int:
        rows = list(waiting.select_for_update(skip_locked=True)[: validate.BATCH])
        tables.store([Entry(*(getattr(row, name) for name in parsing.FIELDS)) for row in rows])
        waiting.filter(id__in=[row.pk for row in rows]).delete()
        return len(rows)

    def move_all() -> None:
        with suppress(BusyError):
            while impatiently(move) == validate.BATCH:
                pass

    if retrying(waiting.exists):
        attempt("store the messages that wait", move_all, None)


def _record(entries: list[Entry]) -> int:
    # Another role's message matters only in that it may show a conversation's kind.
    entries = [entry for entry in entries if entry.role == "user" or entry.kind != "chat"]
    if not entries:
        return 0
    try:
        return impatiently(lambda: tables.store(entries))
    except BusyError:
        return retrying(lambda: _set_aside(entries), atomic=True)


def _set_aside(entries: list[Entry]) -> int:
    """Another transaction holds the conversation, and may do so for the whole of a request."""
    WaitingMessage.objects.bulk_create(
        [WaitingMessage(instance=conf.instance, **asdict(entry)) for entry in entries],
        batch_size=2000,
    )
    return tables.count_new(entries)
