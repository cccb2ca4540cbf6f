"""How much a change matters."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from envhealth.core.bands import DISK

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
CRITICAL_VALUES = ("error", "stopped", "<1GiB")


def rank(severity: Severity) -> int:
    return SEVERITIES.index(severity)


def worst(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=rank, default="info")


def of_service(before: Any, after: Any) -> Severity:
    return "warning" if after == "not_configured" else "info"


def of_disk(before: Any, after: Any) -> Severity:
    return "warning" if after == "1-2GiB" and DISK.trend(before, after) >= 0 else "info"


def of_connections(before: Any, after: Any) -> Severity:
    lost = isinstance(before, int) and isinstance(after, int) and after < before
    return "warning" if lost else "info"
