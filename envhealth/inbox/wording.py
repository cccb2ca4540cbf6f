"""Changes put into words, in the active language."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.utils.translation import gettext as _
from msgspec import to_builtins

from envhealth import clock
from envhealth.core.bands import DISK, RSS
from envhealth.core.severity import rank
from envhealth.core.state import Change, Step, Value
from envhealth.core.text import shorten
from envhealth.markers.registry import Registry

MAX_TITLE = 200


def title(changes: Sequence[Change], registry: Registry) -> str:
    worst_first = sorted(changes, key=lambda c: (-rank(c.severity), c.key != "postgres"))
    text = _("; ").join(_headline(change, registry.label(change.key)) for change in worst_first)
    if len(changes) > 1:
        text = _("%(count)d changes: %(list)s") % {"count": len(changes), "list": text}
    return shorten(text, MAX_TITLE)


def body(changes: Sequence[Change], registry: Registry, now: int | None = None) -> str:
    """A line per step. Each carries its time, unless that is `now`."""
    lines = []
    for change in changes:
        label = registry.label(change.key)
        for step in change.steps:
            notes = [clock.stamp(step.at)] if step.at != now else []
            notes += remarks(step)
            if change.omitted and step is change.steps[-1]:
                notes.append(_("earlier changes not shown: %(count)d") % {"count": change.omitted})
            suffix = f" ({_('; ').join(notes)})" if notes else ""
            lines.append(f"{label}: {step.before} → {step.after}{suffix}")
    return "\n".join(lines)


def remarks(step: Step) -> list[str]:
    notes = []
    if step.lasted is not None:
        notes.append(_("after %(duration)s") % {"duration": clock.duration(step.lasted)})
    if step.note == "unstable":
        notes.append(_("unstable: may change again without notice until it settles"))
    return notes


def payload(changes: Sequence[Change], markers: Mapping[str, Value]) -> dict[str, Any]:
    return {
        "changes": [
            {
                "key": change.key,
                "before": change.steps[0].before,
                "after": markers[change.key],
                "severity": change.severity,
                "unstable": change.steps[-1].note == "unstable",
                "steps": to_builtins(list(change.steps)),
            }
            for change in changes
        ],
        "markers": dict(markers),
    }


def changes_in(payload: object) -> list[dict[str, Any]]:
    """The changes in a stored payload, which a host may have filled with anything."""
    changes = payload.get("changes") if isinstance(payload, dict) else None
    return [
        change
        for change in (changes if isinstance(changes, list) else ())
        if isinstance(change, dict) and isinstance(change.get("key"), str) and "after" in change
    ]


def _headline(change: Change, label: str) -> str:
    step = change.steps[-1]
    duration = "" if step.lasted is None else clock.duration(step.lasted)
    return _phrase(change, step) % {"label": label, "value": step.after, "duration": duration}


def _phrase(change: Change, step: Step) -> str:
    if step.note == "unstable":
        return _("%(label)s is unstable")
    if step.note == "settled":
        return _("%(label)s has settled at %(value)s")
    match change.key, step.after:
        case "postgres" | "redis", "error":
            return _("%(label)s is unreachable")
        case "postgres" | "redis", "not_configured":
            return _("%(label)s is no longer configured")
        case "postgres" | "redis", "connected" if step.lasted is not None:
            return _("%(label)s is back after %(duration)s")
        case "postgres" | "redis", "connected":
            return _("%(label)s is connected")
        case "boot_started_at", "stopped":
            return _("The habitat has stopped")
        case "boot_started_at", after if "unknown" not in (step.before, after):
            return _("The habitat has restarted")
    if len(change.steps) > 1 and step.after == change.steps[0].before:
        return _("%(label)s is back to %(value)s")
    if rise := _rise(change.key, step):
        return _("%(label)s rose to %(value)s") if rise > 0 else _("%(label)s fell to %(value)s")
    return _("%(label)s changed to %(value)s")


def _rise(key: str, step: Step) -> float:
    if type(step.before) is int and type(step.after) is int:
        return step.after - step.before
    if key == "disk_free_band":
        return -DISK.trend(step.before, step.after)
    return RSS.trend(step.before, step.after) if key == "rss_band" else 0
