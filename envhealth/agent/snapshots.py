"""A conversation's frozen sections. The database settles who was first.

The two reads run on every turn, and building a queryset would take longer than the query does.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from uuid import UUID

import msgspec
from django.db import connections

from envhealth.conf import conf
from envhealth.infra import clock, validate
from envhealth.infra.db import retrying, with_lock_timeout
from envhealth.models import Snapshot

Conversation = str | int | UUID | None


class Facts(msgspec.Struct, frozen=True):
    """What a baseline section says of each marker: its value, and the two ends of its range."""

    values: dict[str, str] = {}
    ranges: dict[str, tuple[str, str]] = {}


@dataclass(frozen=True, order=True)
class Part:
    order: int
    section: str
    text: str
    final: bool = True  # if not, the section could not be built, and the text is a stand-in
    facts: Facts | None = field(default=None, compare=False)


def key_of(conversation: Conversation) -> str:
    """Empty for no conversation."""
    return "" if conversation in (None, "") else validate.key("conversation", conversation)


def load(key: str, day: date) -> list[Part]:
    rows = _select('"order", section, text', key, day)
    return [Part(order, name, text or "", text is not None) for order, name, text in rows]


def facts(key: str) -> Facts | None:
    """None if no baseline is frozen for this key today, or if an older version froze it."""
    stored = [found for (found,) in _select("facts", key, clock.prompt_day()) if found]
    return msgspec.json.decode(stored[0], type=Facts) if stored else None


def freeze(key: str, day: date, parts: Iterable[Part], *, new: bool) -> list[Part]:
    """Store the parts that have no text yet, and return what stands: ours, or a rival's."""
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

    def write() -> None:
        if new:
            Snapshot.objects.bulk_create(rows, ignore_conflicts=True)
        for row in rows:
            if row.text is not None:
                gap = Snapshot.objects.filter(**where, section=row.section, text=None)
                gap.update(text=row.text, facts=row.facts)

    with_lock_timeout(write)
    return load(key, day)


def _select(columns: str, key: str, day: date) -> list[Any]:
    def read() -> list[Any]:
        with connections[conf.database].cursor() as cursor:
            cursor.execute(
                f"SELECT {columns} FROM envhealth_snapshot"
                " WHERE instance = %s AND day = %s AND conversation = %s",
                [conf.instance, day.isoformat(), key],
            )
            return list(cursor.fetchall())

    return retrying(read)
