"""The `payload` of a tick's notice. The signal and the status give changes in the same form."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from envhealth.core.fields import Value
from envhealth.core.state import Change, Range, Severity, Step


class ChangeEntry(Struct, frozen=True, kw_only=True):
    """One marker's change. A history row's `changes` have only the first three fields."""

    key: str
    before: Value | None = None
    after: Value | None
    severity: Severity = "info"
    unstable: bool = False
    reading: Value | None = None
    cause: str = ""
    steps: tuple[Step, ...] = ()
    range: Range | UnsetType = UNSET


class Payload(Struct, frozen=True):
    changes: tuple[ChangeEntry, ...] = ()
    markers: dict[str, Value] = {}


def build(changes: Iterable[Change], markers: Mapping[str, Value]) -> Payload:
    return Payload(tuple(_entry(change, markers) for change in changes), dict(markers))


def to_json(payload: Payload) -> dict[str, Any]:
    """Plain dicts and lists, exactly as they come back from a JSONField."""
    return msgspec.json.decode(msgspec.json.encode(payload), type=dict[str, Any])


def parse(stored: object) -> Payload:
    """A host may store anything in the field. What is not a tick's payload parses as empty."""
    try:
        return msgspec.convert(stored, Payload)
    except msgspec.ValidationError:
        return Payload()


def raw_reading(value: Value, number: float | None) -> Value | None:
    """The number behind a banded value. Any other value is its own reading."""
    if number is not None:
        return number
    return None if value in ("unknown", "error") else value


def _entry(change: Change, markers: Mapping[str, Value]) -> ChangeEntry:
    last = change.steps[-1]
    causes = [cause for step in change.steps if (cause := step.cause or step.former_cause)]
    return ChangeEntry(
        key=change.key,
        before=change.steps[0].before,
        after=markers.get(change.key, last.after),
        severity=change.severity,
        unstable=last.event == "unstable",
        reading=raw_reading(last.after, last.reading),
        cause=causes[-1] if causes else "",
        steps=change.steps,
        range=last.range or UNSET,
    )
