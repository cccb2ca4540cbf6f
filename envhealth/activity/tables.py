"""Writing messages to the Conversation, Message and Tally tables, inside a transaction.

This is raw SQL: it runs on every turn, and building querysets takes longer than the queries do.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

from django.db import connections

from envhealth.conf import conf

ADD_CONVERSATION = """INSERT INTO envhealth_conversation (instance, key, kind)
    VALUES {} ON CONFLICT DO NOTHING"""
FIND_CONVERSATIONS = """SELECT key, id, kind FROM envhealth_conversation
    WHERE key IN {} AND instance = %s ORDER BY key"""
FIND_DIGESTS = "SELECT digest FROM envhealth_message WHERE digest IN {}"
ADD_MESSAGE = """INSERT INTO envhealth_message (instance, conversation_id, at, digest)
    VALUES {}"""
EXTEND_CONVERSATION = """INSERT INTO envhealth_conversation AS was
    (instance, key, kind, opened_at, last_at)
    VALUES {} ON CONFLICT (instance, key) DO UPDATE SET
    opened_at = CASE WHEN was.opened_at < excluded.opened_at
        THEN was.opened_at ELSE excluded.opened_at END,
    last_at = CASE WHEN was.last_at > excluded.last_at
        THEN was.last_at ELSE excluded.last_at END"""
FIND_TALLIES = "SELECT start, id FROM envhealth_tally WHERE start IN {} AND instance = %s"
ADD_TALLY = "INSERT INTO envhealth_tally (instance, start, messages) VALUES {}"
INCREASE_TALLY = """INSERT INTO envhealth_tally AS was (instance, start, messages, id)
    VALUES {} ON CONFLICT (id) DO UPDATE SET messages = was.messages + excluded.messages"""
ROWS_AT_ONCE = 250

Conversations = dict[str, tuple[int | None, str]]  # the id and the kind, by key


@dataclass(frozen=True)
class Entry:
    conversation: str
    role: str
    at: datetime
    kind: str
    message_id: str | None


def store(entries: list[Entry]) -> int:
    """Return how many are new. Conversations are locked in one order, which avoids deadlock."""
    kinds = _first_kinds(entries)
    _write(ADD_CONVERSATION, sorted(kinds.items()))
    rows = _read(FIND_CONVERSATIONS, kinds, conf.instance, lock="FOR UPDATE")
    found = {key: (id_, kind) for key, id_, kind in rows}
    new = _new(entries, found)
    _write(ADD_MESSAGE, [(found[e.conversation][0], _time(e.at), _digest(e, found)) for e in new])
    _extend_conversations(new)
    _tally(new)
    return len(new)


def count_new(entries: list[Entry]) -> int:
    """What `store` would return, as far as can be seen without waiting for other transactions."""
    found: Conversations = {key: (None, kind) for key, kind in _first_kinds(entries).items()}
    found |= {
        key: (id_, kind) for key, id_, kind in _read(FIND_CONVERSATIONS, found, conf.instance)
    }
    return len(_new(entries, found))


def _first_kinds(entries: list[Entry]) -> dict[str, str]:
    """A conversation keeps the kind that it is first seen with."""
    return {entry.conversation: entry.kind for entry in reversed(entries)}


def _new(entries: list[Entry], found: Conversations) -> list[Entry]:
    chat = [(e, _digest(e, found)) for e in entries if found[e.conversation][1] == e.kind == "chat"]
    stored = _read(FIND_DIGESTS, {digest for _, digest in chat if digest})
    seen: set[str | None] = {str(digest).replace("-", "") for (digest,) in stored}
    new = []
    for entry, digest in chat:
        if digest is None or digest not in seen:
            seen.add(digest)
            new.append(entry)
    return new


def _digest(entry: Entry, found: Conversations) -> str | None:
    """A hash of the conversation and the message id, as 32 hex digits for a UUID column."""
    name = f"{found[entry.conversation][0] or entry.conversation}:{entry.message_id}"
    return entry.message_id and hashlib.sha256(name.encode()).hexdigest()[:32]


def _extend_conversations(new: list[Entry]) -> None:
    """Move each conversation's first and last time to cover its new messages."""
    times = defaultdict(list)
    for entry in new:
        times[entry.conversation].append(entry.at)
    _write(
        EXTEND_CONVERSATION,
        [(key, "chat", _time(min(at)), _time(max(at))) for key, at in times.items()],
    )


def _tally(new: list[Entry]) -> None:
    """Add to an unlocked row for each quarter of an hour, or insert another row for it."""
    counts = Counter(
        _time(e.at.replace(minute=e.at.minute // 15 * 15, second=0, microsecond=0)) for e in new
    )
    rows = _read(FIND_TALLIES, counts, conf.instance, lock="FOR UPDATE SKIP LOCKED")
    free = {_time(start): id_ for start, id_ in rows}
    _write(INCREASE_TALLY, [(start, counts[start], id_) for start, id_ in free.items()])
    _write(ADD_TALLY, [(start, n) for start, n in counts.items() if start not in free])


def _time(at: datetime) -> object:
    return connections[conf.database].ops.adapt_datetimefield_value(at)


def _read(query: str, among: Collection[Any], *others: str, lock: str = "") -> list[Any]:
    """The rows with one of these values. SQLite needs no lock: it has one writer."""
    if not among:
        return []
    connection = connections[conf.database]
    lock = lock if connection.features.has_select_for_update else ""
    with connection.cursor() as cursor:
        cursor.execute(f"{query.format(_slots(len(among)))} {lock}", [*among, *others])
        return list(cursor.fetchall())


def _write(statement: str, rows: list[Any]) -> None:
    """Each row gets the instance as its first column."""
    instance = conf.instance
    for start in range(0, len(rows), ROWS_AT_ONCE):
        batch = [(instance, *row) for row in rows[start : start + ROWS_AT_ONCE]]
        values = ", ".join(_slots(len(row)) for row in batch)
        with connections[conf.database].cursor() as cursor:
            cursor.execute(statement.format(values), list(chain(*batch)))


def _slots(count: int) -> str:
    return f"({', '.join(['%s'] * count)})"
