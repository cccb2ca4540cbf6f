"""A tick's notice as rows of the inbox."""

from collections.abc import Mapping

from envhealth.core.severity import worst
from envhealth.core.state import Notice, Value
from envhealth.markers import wording
from envhealth.markers.registry import Registry
from envhealth.store import inbox, payload


def deliver(notice: Notice, markers: Mapping[str, Value], registry: Registry, now: int) -> int:
    """How many recipients lacked the notice, and now have it. Call this inside a transaction."""
    created = inbox.create(
        inbox.RECIPIENTS,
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
    return inbox.with_ref(notice.source_ref).count()
