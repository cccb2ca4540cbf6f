"""Counting messages and conversations, in a host's table or in our own."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any, cast

from django.db.models import Count, Min, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from envhealth.infra.clock import Span

OPENED = "envhealth_opened"  # the annotation with the time of a conversation's first message


@dataclass(frozen=True)
class Counts:
    created: int = 0
    updated: int = 0
    user_messages: int = 0


def _in_span(field: str, span: Span) -> Q:
    return Q((f"{field}__gte", span[0]), (f"{field}__lt", span[1]))


@dataclass(frozen=True, eq=False)
class ActivitySource:
    """Counts from a host's table. `conversation` and `at` name fields of `messages`.

    `messages` must select only the user's messages, outside debug and cron conversations.
    """

    messages: QuerySet[Any]
    conversation: str = "conversation"
    at: str = "created_at"

    def first_message(self) -> datetime | None:
        first: datetime | None = self.messages.aggregate(first=Min(self.at))["first"]
        return first

    def windows(self, spans: dict[str, Span]) -> dict[str, Counts]:
        per_conversation = self._conversations().annotate(
            **{f"in_{n}": Count("pk", filter=_in_span(self.at, span)) for n, span in spans.items()}
        )
        totals: dict[str, Any] = {}
        for name, span in spans.items():
            predates = Q(envhealth_opened__lt=span[0]) & Q((f"in_{name}__gt", 0))
            totals |= {
                f"created_{name}": Count(OPENED, filter=_in_span(OPENED, span)),
                f"updated_{name}": Count(OPENED, filter=predates),
                f"messages_{name}": Sum(f"in_{name}"),
            }
        row = per_conversation.aggregate(**totals)
        return {
            n: Counts(*(int(row[f"{c}_{n}"] or 0) for c in ("created", "updated", "messages")))
            for n in spans
        }

    def days(self, span: Span, zone: tzinfo) -> dict[date, Counts]:
        created = Counter(at.astimezone(zone).date() for at in self._openings(span))
        rows = self._by_day(span, zone).annotate(
            envhealth_active=Count(self.conversation, distinct=True), envhealth_count=Count("pk")
        )
        return {
            day: Counts(created[day], active - created[day], count) for day, active, count in rows
        }

    def messages_by_day(self, span: Span, zone: tzinfo) -> dict[date, int]:
        return dict(self._by_day(span, zone).annotate(envhealth_count=Count("pk")))

    def _openings(self, span: Span) -> QuerySet[Any, Any]:
        opened = self._conversations().filter(_in_span(OPENED, span))
        return opened.values_list(OPENED, flat=True)

    def _conversations(self) -> QuerySet[Any, Any]:
        grouped = self.messages.order_by().values(self.conversation)
        return cast("QuerySet[Any, Any]", grouped.annotate(envhealth_opened=Min(self.at)))

    def _by_day(self, span: Span, zone: tzinfo) -> QuerySet[Any, Any]:
        rows = self.messages.order_by().filter(_in_span(self.at, span))
        return rows.values_list(TruncDate(self.at, tzinfo=zone))
