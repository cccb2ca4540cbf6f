from dataclasses import dataclass

from django.db.models import Q

from envhealth.core.calendar import Span


@dataclass(frozen=True)
class Counts:
    created: int = 0
    updated: int = 0
    user_messages: int = 0


def within(field: str, span: Span) -> Q:
    return Q((f"{field}__gte", span[0]), (f"{field}__lt", span[1]))
