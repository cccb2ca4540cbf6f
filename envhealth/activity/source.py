"""Counting messages and conversations, from a host's table or from our own."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any, cast

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from envhealth.infra.clock import Span
from envhealth.models import Conversation, Message, Tally


@dataclass(frozen=True)
class Counts:
    created: int = 0
    updated: int = 0
    user_messages: int = 0


def within(field: str, span: Span) -> Q:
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
            **{f"in_{n}": Count("pk", filter=within(self.at, span)) for n, span in spans.items()}
        )
        totals: dict[str, Any] = {}
        for name, span in spans.items():
            predates = Q(envhealth_opened__lt=span[0]) & Q((f"in_{name}__gt", 0))
            totals |= {
                f"created_{name}": Count(
                    "envhealth_opened", filter=within("envhealth_opened", span)
                ),
                f"updated_{name}": Count("envhealth_opened", filter=predates),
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
        opened = self._conversations().filter(within("envhealth_opened", span))
        return opened.values_list("envhealth_opened", flat=True)

    def _conversations(self) -> QuerySet[Any, Any]:
        grouped = self.messages.order_by().values(self.conversation)
        return cast("QuerySet[Any, Any]", grouped.annotate(envhealth_opened=Min(self.at)))

    def _by_day(self, span: Span, zone: tzinfo) -> QuerySet[Any, Any]:
        rows = self.messages.order_by().filter(within(self.at, span))
        return rows.values_list(TruncDate(self.at, tzinfo=zone))


class RecordedActivity(ActivitySource):
    """Counts from our own tables, whose tallies avoid reading a year of messages."""

    def __init__(self) -> None:
        super().__init__(Message.objects.own(), "conversation", "at")

    def windows(self, spans: dict[str, Span]) -> dict[str, Counts]:
        earliest = min(start for start, _ in spans.values())
        messages = (
            Tally.objects.own()
            .filter(start__gte=earliest)
            .aggregate(**{n: Sum("messages", filter=within("start", s)) for n, s in spans.items()})
        )
        totals: dict[str, Any] = {"latest": Max("last_at")}
        for name, span in spans.items():
            last_in_window = Q(opened_at__lt=span[0]) & within("last_at", span)
            totals[f"created_{name}"] = Count("pk", filter=within("opened_at", span))
            totals[f"updated_{name}"] = Count("pk", filter=last_in_window)
        row = Conversation.objects.own().filter(last_at__gte=earliest).aggregate(**totals)

        tonight = max(end for _, end in spans.values())
        counts = {}
        for name, span in spans.items():
            updated = row[f"updated_{name}"]
            if span[1] < tonight or (row["latest"] and row["latest"] >= tonight):
                updated += _spanning_conversations(span)
            counts[name] = Counts(row[f"created_{name}"], updated, int(messages[name] or 0))
        return counts

    def messages_by_day(self, span: Span, zone: tzinfo) -> dict[date, int]:
        days: Counter[date] = Counter()
        tallies = Tally.objects.own().filter(within("start", span))
        for start, messages in tallies.values_list("start", "messages"):
            days[start.astimezone(zone).date()] += messages
        return days

    def _openings(self, span: Span) -> QuerySet[Any, Any]:
        opened = Conversation.objects.own().filter(within("opened_at", span))
        return opened.values_list("opened_at", flat=True)


def _spanning_conversations(span: Span) -> int:
    """Count the conversations that began before a window, ended after it, and wrote in it."""
    active = Message.objects.own().filter(within("at", span), conversation=OuterRef("pk"))
    around = Conversation.objects.own().filter(opened_at__lt=span[0], last_at__gte=span[1])
    return around.filter(Exists(active)).count()
