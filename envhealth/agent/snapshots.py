"""A conversation's frozen sections. If two requests freeze at once, the first row wins.

The reads are raw SQL: they run on every turn, and building a queryset takes longer than they do.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from uuid import UUID

import msgspec
from django.db import connections

from envhealth.conf import conf
from envhealth.infra import clock, deadline, validate
from envhealth.infra.db import run_query, with_lock_timeout
from envhealth.models import Snapshot
from envhealth.store.inbox import ANY_UNREAD

ConversationKey = str | int | UUID | None
_ROWS = """FROM envhealth_snapshot
    WHERE instance = %(instance)s AND day = %(day)s AND conversation = %(key)s"""


class Facts(msgspec.Struct, frozen=True):
    """The values and ranges that the text of a baseline section contains, by marker key."""

    values: dict[str, str] = {}
    ranges: dict[str, tuple[str, str]] = {}
    ended: list[str] = []  # the ids of the incidents that had just ended when it was frozen
    at: int = 0  # when it was frozen


@dataclass(frozen=True, order=True)
class Part:
    order: int
    section: str
    text: str
    final: bool = True  # False if the section could not be built, so the text is a placeholder
    facts: Facts | None = field(default=None, compare=False)


def key_of(conversation: ConversationKey) -> str:
    """The validated key, or empty text if there is no conversation."""
    return "" if conversation in (None, "") else validate.key("conversation", conversation)


def load(key: str, day: date) -> list[Part]:
    rows = _select(f'SELECT "order", section, text {_ROWS}', key, day)
    return [Part(order, name, text or "", text is not None) for order, name, text in rows]


def facts(key: str, section: str) -> tuple[Facts | None, bool]:
    """The facts of that section, if it is frozen for this key today.

    Also whether the agent has unread notices, so that a quiet turn needs no second query.
    """
    query = f"SELECT (SELECT facts {_ROWS} AND section = %(section)s), ({ANY_UNREAD})"
    ((stored, unread),) = _select(query, key, clock.prompt_day(), section=section)
    return msgspec.json.decode(stored, type=Facts) if stored else None, unread is not None


def freeze(key: str, day: date, parts: Iterable[Part]) -> list[Part]:
    """Store the parts that have no text yet.

    Return what is stored, which may be another request's.
    """
    where = {"instance": conf.instance, "day": day, "conversation": key}
    rows = [
        Snapshot(
            **where,
            order=part.order,
            section=part.section,
            text=part.text if part.final else None,
            facts=msgspec.to_builtins(part.facts),
        )
        for part in sorted(parts)
    ]

    def write() -> list[Part]:
        Snapshot.objects.bulk_create(rows, ignore_conflicts=True)
        for row in rows:
            if row.text is not None:
                gap = Snapshot.objects.filter(**where, section=row.section, text=None)
                gap.update(text=row.text, facts=row.facts)
        return load(key, day)

    # Under a deadline, no host's transaction is kept waiting, so wait for whoever was first.
    if deadline.seconds_left() is not None:
        return run_query(write, atomic=True)
    return with_lock_timeout(write)


def _select(query: str, key: str, day: date, **more: str) -> list[Any]:
    def read() -> list[Any]:
        with connections[conf.database].cursor() as cursor:
            where = {"instance": conf.instance, "day": day.isoformat(), "key": key}
            cursor.execute(query, where | more)
            return list(cursor.fetchall())

    return run_query(read)
