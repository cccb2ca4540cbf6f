"""A conversation's frozen sections. The database settles who was first."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from django.db import connections

from envhealth.conf import conf
from envhealth.models import Snapshot
from envhealth.servers.database import retrying
from envhealth.servers.locks import impatiently


@dataclass(frozen=True, order=True)
class Part:
    order: int
    section: str
    text: str
    final: bool = True  # if not, the section could not be built, and the text is a stand-in


def load(conversation: str, day: date) -> list[Part]:
    """This runs on every turn, and building a queryset would take longer than the query does."""

    def read() -> list[Part]:
        with connections[conf.database].cursor() as cursor:
            cursor.execute(
                f'SELECT "order", section, text FROM {Snapshot._meta.db_table}'
                " WHERE instance = %s AND day = %s AND conversation = %s",
                [conf.instance, day.isoformat(), conversation],
            )
            return [Part(order, name, text or "", text is not None) for order, name, text in cursor]

    return retrying(read)


def freeze(conversation: str, day: date, parts: Iterable[Part], *, new: bool) -> list[Part]:
    """Store the parts that have no text yet, and return what stands: ours, or a rival's."""
    where = {"instance": conf.instance, "day": day, "conversation": conversation}
    rows = [
        Snapshot(
            **where, order=part.order, section=part.section, text=part.text if part.final else None
        )
        for part in sorted(parts)
    ]

    def write() -> None:
        if new:
            Snapshot.objects.bulk_create(rows, ignore_conflicts=True)
        for row in rows:
            if row.text is not None:
                gap = Snapshot.objects.filter(**where, section=row.section, text=None)
                gap.update(text=row.text)

    impatiently(write)
    return load(conversation, day)
