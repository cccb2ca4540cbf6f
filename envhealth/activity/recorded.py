"""Counts from our own tables, which answer the windows without reading a year of messages."""

from collections import Counter
from datetime import date, tzinfo
from typing import Any

from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet, Sum

from envhealth.activity.counts import Counts, within
from envhealth.activity.source import ActivitySource
from envhealth.core.calendar import Span
from envhealth.models import Conversation, Message, Tally


class RecordedActivity(ActivitySource):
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
                updated += _passing_through(span)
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


def _passing_through(span: Span) -> int:
    """Conversations that began before a window and went on after it: only their messages tell."""
    active = Message.objects.own().filter(within("at", span), conversation=OuterRef("pk"))
    around = Conversation.objects.own().filter(opened_at__lt=span[0], last_at__gte=span[1])
    return around.filter(Exists(active)).count()
