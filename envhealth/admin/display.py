"""Times, values, levels and changes as HTML."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.timesince import timesince
from django.utils.translation import gettext

from envhealth.core.marker import Marker
from envhealth.infra import clock
from envhealth.markers.calls.sentences import runs
from envhealth.markers.registry import Registry
from envhealth.store.payload import ChangeEntry
from envhealth.store.status import Status, read_status
from envhealth.words import states
from envhealth.words.grammar import tidy
from envhealth.words.notices import remarks

UNBROKEN = 24  # a value up to this long stays on one line


def registry() -> Registry:
    """With the tracked names, so that it can tell a job from a call."""
    return read_status(local_only=True).registry


def value(shown: object, level: str = "ok") -> str:
    """A marker's value, shown as a coloured badge if its level is not ok."""
    text = _text(shown)
    classes = ["eh-value"] if len(text) <= UNBROKEN else []
    classes += [] if level == "ok" else ["eh-badge", f"eh-{level}"]
    return format_html('<span class="{}">{}</span>', " ".join(classes), text)


def value_of(marker: Marker, shown: object, level: str = "ok") -> str:
    """A process's value is its start time, which needs a few words."""
    if own := marker.phrases.value(shown, None):
        return prose(own)
    return value(shown, level)


def subject(label: str, shown: object) -> str:
    """`Redis error`. Chinese has no space between two of its own words."""
    gap = " " if tidy(both := f"{label[-1:]} {_text(shown)[:1]}") == both else ""
    return format_html('{}{}<span class="eh-read">{}</span>', label, gap, value(shown))


def _text(shown: object) -> str:
    return "-" if shown is None else str(states.VALUES.get(str(shown), shown))


def prose(text: str) -> str:
    """Escape text, and keep a date, or a band such as 1-2GiB, from wrapping at a hyphen."""
    parts = re.split(r"(\b\d{1,9}-\d{1,9}(?:[MG]iB|%|-\d\d))", text)
    pairs = zip(parts[::2], [*parts[1::2], ""], strict=True)
    return format_html_join("", '{}<span class="eh-value">{}</span>', pairs)


def badge(name: str) -> str:
    return format_html('<span class="eh-value eh-badge eh-{}">{}</span>', name, states.level(name))


def instance(name: str) -> str:
    return name or gettext("(default)")


def links(pairs: Iterable[tuple[str, object]]) -> str:
    """One line for each URL and its text."""
    return format_html_join("", '<div><a href="{}">{}</a></div>', pairs)


def age(moment: datetime | float) -> str:
    if clock.now() - clock.local(moment).timestamp() < 60:
        return gettext("just now")
    return gettext("%(time)s ago") % {"time": timesince(clock.local(moment), depth=1)}


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return "-"
    return format_html(
        '<span class="eh-value">{}</span> '
        '<time class="eh-quiet eh-value" datetime="{}">({})</time>',
        age(moment),
        clock.iso(moment),
        clock.stamp(moment),
    )


def marker_table(status: Status, levels: Mapping[str, str] | None = None) -> str:
    """`levels` are for a revision, which has values but no conditions."""
    state, registry = status.state, status.registry
    # PostgreSQL returns a JSON object's keys in an order of its own.
    keys = [key for key in {**registry, **state.markers} if key in state.markers]
    rows = [
        {
            "label": registry.label(key),
            "value": value_of(registry[key], state.markers[key], grade),
            "level": grade != "ok" and states.level(grade),
            "unstable": key in state.unstable,
            "reading": states.reading(registry[key], state.marker_state(key).reading),
            "runs": job and job.is_job and runs(job),
            "range": status.ranges.get(key),
            "cause": found and found.cause,
        }
        for key in keys
        for found, job in [(status.conditions.get(key), status.tracked(key))]
        for grade in [found.level if found else (levels or {}).get(key, "ok")]
    ]
    return render_to_string("admin/envhealth/markers.html", {"rows": rows})


def change_table(
    entries: Iterable[ChangeEntry], registry: Registry, levels: Mapping[str, str] | None = None
) -> str:
    """`levels` are for a revision, as in `marker_table`."""
    rows = [row for entry in entries for row in _step_rows(entry, registry[entry.key], levels)]
    return render_to_string("admin/envhealth/changes.html", {"rows": rows})


def _step_rows(
    entry: ChangeEntry, marker: Marker, levels: Mapping[str, str] | None
) -> list[dict[str, Any]]:
    def row(before: Any, after: Any, *notes: str) -> dict[str, Any]:
        level = marker.level_of(after) if levels is None else levels.get(marker.key, "ok")
        values = value_of(marker, before), value_of(marker, after, level)
        return {"label": marker.label, "before": values[0], "after": values[1], "notes": notes}

    return [
        row(step.before, step.after, clock.stamp(step.at), *remarks(step, marker))
        for step in entry.steps
    ] or [row(entry.before, entry.after)]
