"""Markers and changes, as the rows of a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.template.loader import render_to_string

from envhealth.admin import display
from envhealth.core.marker import Marker
from envhealth.infra import clock
from envhealth.markers import wording
from envhealth.markers.registry import Registry
from envhealth.store import payload
from envhealth.store.status import Status


def markers(known: Status) -> str:
    state, registry = known.state, known.registry
    # PostgreSQL returns a JSON object's keys in an order of its own.
    keys = [key for key in {**registry, **state.markers} if key in state.markers]
    rows = [
        {
            "label": registry.label(key),
            "value": display.value(state.markers[key], found.level if found else "ok"),
            "level": found and display.level(found.level),
            "unstable": key in state.unstable,
            "reading": wording.reading(registry[key], state.track(key).reading),
            "range": known.ranges.get(key),
            "cause": found and found.cause,
        }
        for key in keys
        for found in [known.conditions.get(key)]
    ]
    return render_to_string("admin/envhealth/markers.html", {"rows": rows})


def changes(entries: Iterable[Mapping[str, Any]], registry: Registry) -> str:
    rows = [row for entry in entries for row in _steps(entry, registry[entry["key"]])]
    return render_to_string("admin/envhealth/changes.html", {"rows": rows})


def _steps(entry: Mapping[str, Any], marker: Marker) -> list[dict[str, Any]]:
    def row(before: Any, after: Any, *notes: str) -> dict[str, Any]:
        values = display.value(before), display.value(after, marker.level_of(after))
        return {"label": marker.label, "before": values[0], "after": values[1], "notes": notes}

    return [
        row(step.before, step.after, clock.stamp(step.at), *wording.remarks(step, marker))
        for step in payload.steps_in(entry)
    ] or [row(entry.get("before"), entry["after"])]
