"""A tick's notice as rows of the inbox."""

from collections.abc import Mapping

from envhealth.core.severity import worst
from envhealth.core.state import Notice, Value
from envhealth.inbox import payload, rows, wording
from envhealth.markers.registry import Registry


def deliver(notice: Notice, markers: Mapping[str, Value], registry: Registry, now: int) -> int:
    """How many recipients lacked the notice, and now have it. Call this inside a transaction."""
    created = rows.create(
        rows.RECIPIENTS,
        title=wording.title(notice.changes, registry),
        body=wording.body(notice.changes, registry, now),
        severity=worst(change.severity for change in notice.changes),
        payload=payload.build(notice.changes, markers),
        source_kind="system",
        source_ref=notice.source_ref,
    )
    return len(created)


def count(notice: Notice) -> int:
    """How many recipients have the notice."""
    return rows.with_ref(notice.source_ref).count()
