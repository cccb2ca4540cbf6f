"""Turning the causes and steps that were stored up to format 2 into today's.

Those had their facts inside sentences, so this is the one place that reads sentences back. It knows
them as they were then, in both languages. A migration uses it too, so it must not change.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

_PASSING = {
    r"^still running since (.+)": r"the run that began at \1 took too long",
    r"^自 (.+) 起运行，尚未结束": r"\1 开始的那次运行耗时过长",
    r"\W*on course for the memory limit at [^;]*|\W*照此速度将在 [^；]*": "",
    r", full in about [^;]*|，约[^；]*后写满": "",
    r"the largest process is ": "the largest process was ",
    r"(?<!当时)占用最多的进程是": "当时占用最多的进程是",
}
_EVENTS = {
    "unstable": "unstable",
    "settled": "settled",
    "joined": "opened",
    "worsened": "worsened",
    "returned": "ended",
    "failing": "failing",
    "range": "range",
    "missed": "passed",
    "unplanned": "passed",
    "left": "left",
}
# A notice could come this long after the end of an incident, when its marker had settled.
_SETTLES_WITHIN = 3600


class Period(NamedTuple):
    """An incident's id and times."""

    id: str
    started_at: float
    ended_at: float | None


def lasting_cause(key: str, value: object, cause: str) -> str:
    """Without what held only while the trouble lasted."""
    is_reading = key in ("disk_free_band", "memory_limit_band") or key.endswith(".disk_use")
    if is_reading and value != "unknown":
        return ""
    for pattern, replacement in _PASSING.items():
        cause = re.sub(pattern, replacement, cause)
    return cause


def missing(key: str, value: object, cause: str) -> list[str]:
    """The names of MCP servers, which were joined into the cause."""
    has_names = key == "mcp_connected" and isinstance(value, int) and cause
    return cause.split(", ") if has_names else []


def is_approximate(key: str) -> bool:
    """The start of every outage of a process was."""
    return key == "boot_started_at" or key.endswith(".started_at")


def step(key: str, old: dict[str, Any], incidents: Iterable[Period]) -> dict[str, Any]:
    """`incidents` are the marker's, oldest first."""
    cause, former_cause = old.get("cause", ""), old.get("former_cause", "")
    event = _event(old)
    added = {
        "event": event,
        "incident": old.get("incident") or _incident_of(old, event, incidents),
        "count": old.get("restarts"),
        "missing": missing(key, old["after"], cause or former_cause),
    }
    converted = old | {name: value for name, value in added.items() if value}
    if former_cause:
        converted["former_cause"] = lasting_cause(key, old["before"], former_cause)
    return converted


def _event(old: dict[str, Any]) -> str:
    if event := _EVENTS.get(old.get("note") or old.get("kind", "")):
        return event
    if old["after"] == "unknown" or (old["after"] == "error" and old.get("cause")):
        return "unreadable"
    if old.get("level", "ok") != "ok" or old["after"] in ("error", "stopped"):
        return "opened"
    if old.get("incident") or "lasted" in old or old["before"] in ("error", "stopped"):
        return "ended"
    return "moved"


def _incident_of(old: dict[str, Any], event: str, incidents: Iterable[Period]) -> str:
    """Only the step that ended an incident had its id, so any other is matched by its time."""
    is_afterwards = event in ("ended", "passed", "settled")
    found = ""
    for incident in incidents:
        if incident.started_at > old["at"]:
            break
        if (
            incident.ended_at is None
            or old["at"] < incident.ended_at
            or (is_afterwards and old["at"] <= incident.ended_at + _SETTLES_WITHIN)
        ):
            found = incident.id
    return found
