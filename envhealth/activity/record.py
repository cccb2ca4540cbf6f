"""Recording that the user wrote. No text is stored."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from envhealth import limits
from envhealth.activity import messages as parsing
from envhealth.activity.messages import Entry
from envhealth.conf import conf
from envhealth.models import Conversation, Message, Tally
from envhealth.servers.database import recovering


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
    listed = limits.batch("messages", messages)
    return _record([parsing.parse(item, f"messages[{n}]") for n, item in enumerate(listed)])


def _record(entries: list[Entry]) -> int:
    # Another role's message matters only in that it may show a conversation's kind.
    entries = [entry for entry in entries if entry.role == "user" or entry.kind != "chat"]
    if not entries:
        return 0
    with recovering(), transaction.atomic(conf.database):
        conversations = _lock_conversations(entries)
        messages = _new_messages(entries, conversations)
        Message.objects.bulk_create(messages, batch_size=2000)
        _widen(messages)
        _tally(messages)
    return len(messages)


def _lock_conversations(entries: list[Entry]) -> dict[str, Conversation]:
    """A conversation keeps the kind it is first seen with. One order of locks avoids deadlock."""
    kinds = {entry.conversation: entry.kind for entry in reversed(entries)}
    Conversation.objects.bulk_create(
        [Conversation(instance=conf.instance, key=key, kind=kinds[key]) for key in sorted(kinds)],
        ignore_conflicts=True,
    )
    rows = Conversation.objects.own().filter(key__in=kinds).order_by("key").select_for_update()
    return {row.key: row for row in rows}


def _new_messages(entries: list[Entry], conversations: dict[str, Conversation]) -> list[Message]:
    messages = [
        Message(instance=conf.instance, conversation=row, at=entry.at, digest=_digest(row, entry))
        for entry in entries
        if (row := conversations[entry.conversation]).kind == entry.kind == "chat"
    ]
    digests = [message.digest for message in messages if message.digest]
    seen = set(Message.objects.filter(digest__in=digests).values_list("digest", flat=True))
    fresh = []
    for message in messages:
        if message.digest is None or message.digest not in seen:
            seen.add(message.digest)
            fresh.append(message)
    return fresh


def _digest(conversation: Conversation, entry: Entry) -> UUID | None:
    if entry.message_id is None:
        return None
    return UUID(
        bytes=hashlib.sha256(f"{conversation.pk}:{entry.message_id}".encode()).digest()[:16]
    )


def _widen(messages: list[Message]) -> None:
    for message in messages:
        row = message.conversation
        row.opened_at = min(row.opened_at or message.at, message.at)
        row.last_at = max(row.last_at or message.at, message.at)
    Conversation.objects.bulk_create(
        {message.conversation for message in messages},
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["opened_at", "last_at"],
    )


def _tally(messages: list[Message]) -> None:
    """Add to a row of each quarter that no other transaction holds, or else start another."""
    counts = Counter(
        m.at.replace(minute=m.at.minute // 15 * 15, second=0, microsecond=0) for m in messages
    )
    free = Tally.objects.own().filter(start__in=counts).select_for_update(skip_locked=True)
    rows = {row.start: row for row in free}
    for start, count in counts.items():
        row = rows.setdefault(start, Tally(instance=conf.instance, start=start, messages=0))
        row.messages += count
    Tally.objects.bulk_create(
        rows.values(), update_conflicts=True, unique_fields=["id"], update_fields=["messages"]
    )
