"""Times, values, levels and changes as HTML."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.timesince import timesince
from django.utils.translation import gettext

from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.phrases import Sentence
from envhealth.infra import clock
from envhealth.markers.calls.sentences import runs
from envhealth.markers.registry import Registry
from envhealth.store.payload import ChangeEntry
from envhealth.store.status import Status
from envhealth.words import states
from envhealth.words.grammar import tidy
from envhealth.words.notices import remarks

UNBROKEN = 24  # a value up to this long stays on one line


def value(shown: object, level: str = "ok") -> str:
    """A marker's value, shown as a coloured badge if its level is not ok."""
    text = _text(shown)
    classes = []
    if len(text) <= UNBROKEN:
        classes.append("eh-value")
    if level != "ok":
        classes += ["eh-badge", f"eh-{level}"]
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


def sentence(said: Sentence, url: str = "") -> str:
    """Its gist stands out, and is the link if there is one."""
    gist, details = prose(said.gist), prose(said.text[len(said.gist) :])
    if url:
        return format_html('<a class="eh-gist" href="{}">{}</a>{}', url, gist, details)
    return format_html('<span class="eh-gist">{}</span>{}', gist, details)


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


def runs_of(status: Status, key: str) -> str:
    """A job's last and next run. Empty for any other marker."""
    job = status.tracked(key)
    return runs(job) if job and job.is_job else ""


def marker_table(status: Status) -> str:
    """The current values, with all that is known of each."""
    state, rows = status.state, []
    for key in _in_order(state.markers, status.registry):
        marker, condition = status.registry[key], status.conditions.get(key)
        row = _marker_row(marker, state.markers[key], condition.level if condition else "ok")
        row |= {
            "unstable": key in state.unstable,
            "reading": states.reading(marker, state.marker_state(key).reading),
            "runs": runs_of(status, key),
            "range": status.ranges.get(key),
            "cause": states.detail(condition.cause, condition.missing) if condition else "",
        }
        rows.append(row)
    return render_to_string("admin/envhealth/markers.html", {"rows": rows})


def value_table(values: Mapping[str, Value], registry: Registry, levels: Mapping[str, str]) -> str:
    """For a revision, which has values but no conditions."""
    rows = [
        _marker_row(registry[key], values[key], levels.get(key, "ok"))
        for key in _in_order(values, registry)
    ]
    return render_to_string("admin/envhealth/markers.html", {"rows": rows})


def _in_order(values: Mapping[str, Value], registry: Registry) -> list[str]:
    """PostgreSQL returns a JSON object's keys in an order of its own."""
    return [key for key in {**registry, **values} if key in values]


def _marker_row(marker: Marker, shown: Value, level: str) -> dict[str, Any]:
    return {
        "label": marker.label,
        "value": value_of(marker, shown, level),
        "level": "" if level == "ok" else states.level(level),
    }


def change_table(
    entries: Iterable[ChangeEntry], registry: Registry, levels: Mapping[str, str] | None = None
) -> str:
    """`levels` are for a revision, as in `value_table`."""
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
