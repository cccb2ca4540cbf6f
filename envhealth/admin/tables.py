"""Markers and changes, as the rows of a table."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
from django.template.loader import render_to_string

from envhealth import clock
from envhealth.core.marker import Marker
from envhealth.core.state import Step
from envhealth.inbox import wording
from envhealth.markers.registry import Registry


def markers(
    values: Mapping[str, object], registry: Registry, unstable: Collection[str] = ()
) -> str:
    # PostgreSQL returns a JSON object's keys in an order of its own.
    keys = [key for key in {**registry, **values} if key in values]
    rows = [
        {
            "label": registry.label(key),
            "value": str(values[key]),
            "critical": registry[key].level_of(str(values[key])) == "critical",
            "unstable": key in unstable,
        }
        for key in keys
    ]
    return render_to_string("admin/envhealth/markers.html", {"rows": rows})


def changes(entries: Iterable[Mapping[str, Any]], registry: Registry) -> str:
    rows = [
        {"label": registry.label(entry["key"]), **row}
        for entry in entries
        for row in _steps(entry, registry[entry["key"]])
    ]
    detailed = any("at" in row for row in rows)
    return render_to_string("admin/envhealth/changes.html", {"rows": rows, "detailed": detailed})


def shown(value: object) -> str:
    return "-" if value is None else str(value)


def _steps(entry: Mapping[str, Any], marker: Marker) -> list[dict[str, Any]]:
    try:
        steps = msgspec.convert(entry.get("steps"), list[Step])
    except msgspec.ValidationError:
        before, after = shown(entry.get("before")), shown(entry["after"])
        return [
            {"before": before, "after": after, "critical": marker.level_of(after) == "critical"}
        ]
    return [
        {
            "before": str(step.before),
            "after": str(step.after),
            "critical": marker.level_of(step.after) == "critical",
            "at": clock.stamp(step.at),
            "remarks": wording.remarks(step, marker),
        }
        for step in steps
    ]
