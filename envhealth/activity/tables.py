"""Writing to the Conversation and Message tables, and choosing the messages that count.

A write locks no row. It can only wait for an open transaction that has added the same conversation
or the same message. It then gives up, and stores its messages as unchecked: whether they are new
and in a chat is decided when they are counted.

The writes are raw SQL, because they run on every turn, and building querysets takes longer than
the queries do.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any
from uuid import uuid4

from django.db import connections
from django.db.models import Exists, OuterRef, Q, QuerySet

from envhealth.conf import conf
from envhealth.models import Conversation, Message

ADD_CONVERSATION = "INSERT INTO envhealth_conversation (instance, key, id, kind)"
ADD_MESSAGE = "INSERT INTO envhealth_message (instance, digest, conversation_id, at)"
ADD_UNCHECKED = "INSERT INTO envhealth_message (instance, unchecked_digest, conversation_id, at)"
ROWS_AT_ONCE = 200


@dataclass(frozen=True)
class Entry:
    conversation: str
    role: str
    at: datetime
    kind: str
    message_id: str | None


def store(entries: list[Entry]) -> int:
    """Return how many are new. Rows are added in one order, which avoids deadlock."""
    kinds = _first_kinds(entries)
    found = _conversations(kinds)
    if missing := sorted(kinds.keys() - found.keys()):
        _insert(ADD_CONVERSATION, [(key, _new_id(key), kinds[key]) for key in missing])
        found |= _conversations(missing)
    return _insert(ADD_MESSAGE, sorted(_rows(entries, found), key=lambda row: row[0] or ""))


def store_unchecked(entries: list[Entry]) -> int:
    """Return how many seem new, as far as can be seen without waiting for other transactions."""
    kinds = _first_kinds(entries)
    found = {key: (_new_id(key), kind) for key, kind in kinds.items()} | _conversations(kinds)
    rows = {digest or uuid4().hex: rest for digest, *rest in reversed(_rows(entries, found))}
    for digest in Message.objects.filter(digest__in=rows).values_list("digest", flat=True):
        del rows[str(digest).replace("-", "")]
    return _insert(ADD_UNCHECKED, [(digest, *rest) for digest, rest in rows.items()])


def counted() -> QuerySet[Message]:
    """This instance's messages, without the unchecked ones that are repeats or not in a chat."""
    digest = OuterRef("unchecked_digest")
    first = Message.objects.filter(
        Q(digest=digest) | Q(unchecked_digest=digest, id__lt=OuterRef("id"))
    )
    no_chat = Conversation.objects.filter(id=OuterRef("conversation")).exclude(kind="chat")
    unchecked = Message.objects.filter(unchecked_digest__isnull=False)
    left_out = unchecked.filter(Exists(first) | Exists(no_chat)).values("id")
    return Message.objects.own().exclude(id__in=left_out)


def _first_kinds(entries: list[Entry]) -> dict[str, str]:
    """A conversation keeps the kind that it is first seen with."""
    return {entry.conversation: entry.kind for entry in reversed(entries)}


def _new_id(key: str) -> int:
    """Every transaction gives a new conversation the same id, without seeing another's row."""
    return int(hashlib.sha256(f"{conf.instance}:{key}".encode()).hexdigest()[:15], 16)


def _conversations(keys: Collection[str]) -> dict[str, tuple[int, str]]:
    """The id and the kind of each one that exists."""
    query = "SELECT key, id, kind FROM envhealth_conversation WHERE instance = %s AND key IN "
    with connections[conf.database].cursor() as cursor:
        cursor.execute(query + _slots(len(keys)), [conf.instance, *keys])
        return {key: (id_, kind) for key, id_, kind in cursor.fetchall()}


def _rows(entries: list[Entry], found: dict[str, tuple[int, str]]) -> list[tuple[Any, ...]]:
    """The digest, the conversation's id and the time of each message in a chat."""
    adapt = connections[conf.database].ops.adapt_datetimefield_value
    rows = []
    for entry in entries:
        id_, kind = found[entry.conversation]
        if kind == entry.kind == "chat":
            digest = hashlib.sha256(f"{id_}:{entry.message_id}".encode()).hexdigest()[:32]
            rows.append((entry.message_id and digest, id_, adapt(entry.at)))
    return rows


def _insert(statement: str, rows: list[tuple[Any, ...]]) -> int:
    """Each row gets the instance as its first column. Return how many were new."""
    added = 0
    for start in range(0, len(rows), ROWS_AT_ONCE):
        batch = [(conf.instance, *row) for row in rows[start : start + ROWS_AT_ONCE]]
        values = ", ".join(_slots(len(row)) for row in batch)
        with connections[conf.database].cursor() as cursor:
            cursor.execute(f"{statement} VALUES {values} ON CONFLICT DO NOTHING", [*chain(*batch)])
            added += cursor.rowcount
    return added


def _slots(count: int) -> str:
    return f"({', '.join(['%s'] * count)})"
