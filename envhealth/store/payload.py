"""Changes as plain data: a notice's payload, the signal's arguments and the status."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from envhealth.core.state import Change, Step, Value


class _Baseline(msgspec.Struct):
    markers: dict[str, Value]


def build(changes: Iterable[Change], markers: Mapping[str, Value]) -> dict[str, Any]:
    return {"changes": [_entry(change, markers) for change in changes], "markers": dict(markers)}


def changes_in(payload: object) -> list[dict[str, Any]]:
    """The changes in a stored payload, which a host may have filled with anything."""
    changes = payload.get("changes") if isinstance(payload, dict) else None
    return [
        change
        for change in (changes if isinstance(changes, list) else ())
        if isinstance(change, dict) and isinstance(change.get("key"), str) and "after" in change
    ]


def steps_in(change: Mapping[str, Any]) -> list[Step]:
    """The steps of one of `changes_in`, or none if they are not ours."""
    try:
        return msgspec.convert(change.get("steps"), list[Step])
    except msgspec.ValidationError:
        return []


def markers_in(payload: object) -> dict[str, Value]:
    try:
        return msgspec.convert(payload, _Baseline).markers
    except msgspec.ValidationError:
        return {}


def raw_reading(value: Value, number: float | None) -> Value | None:
    """A band's number is stored beside it. Any other value is its own reading."""
    if number is not None:
        return number
    return None if value in ("unknown", "error") else value


def _entry(change: Change, markers: Mapping[str, Value]) -> dict[str, Any]:
    last = change.steps[-1]
    causes = [cause for step in change.steps if (cause := step.cause or step.former_cause)]
    entry = {
        "key": change.key,
        "before": change.steps[0].before,
        "after": markers.get(change.key, last.after),
        "severity": change.severity,
        "unstable": last.note == "unstable",
        "reading": raw_reading(last.after, last.reading),
        "cause": causes[-1] if causes else "",
        "steps": msgspec.json.decode(msgspec.json.encode(change.steps)),
    }
    return entry | {"range": list(last.range)} if last.range else entry
