"""How much a change matters, and how bad a value is."""

from collections.abc import Iterable
from typing import Literal, get_args

Severity = Literal["info", "warning", "critical"]
Level = Literal["ok", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
LEVELS: tuple[Level, ...] = get_args(Level)


def rank(grade: Severity | Level) -> int:
    return 0 if grade == "ok" else SEVERITIES.index(grade)


def worst(grades: Iterable[Severity | Level]) -> Severity:
    """A level counts as the severity of its name, and `ok` as `info`."""
    return SEVERITIES[max(map(rank, grades), default=0)]
