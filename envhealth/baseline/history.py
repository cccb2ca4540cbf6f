"""Baseline rows: a record for the admin, which the tick writes and never needs."""

from typing import Any

from django.db.models import Max, QuerySet
from msgspec.structs import replace

from envhealth import clock
from envhealth.conf import conf
from envhealth.core.state import Revision, State
from envhealth.models import Baseline


def record(state: State, now: int) -> State:
    """Write the revisions that lack a row or a link, and note the time of this check."""
    _write(state.unrecorded)
    present = Baseline.objects.filter(identity=state.revision_identity)
    if not present.update(checked_at=clock.local(now)):  # a new or restored database
        _write((Revision(state.revision_identity, state.revision, now, state.markers, {}, ""),))
    return replace(state, unrecorded=tuple(r for r in state.unrecorded if r.source_ref is None))


def _write(revisions: tuple[Revision, ...]) -> None:
    rows = [
        Baseline(
            instance=conf.instance,
            identity=revision.identity,
            revision=revision.number,
            markers=revision.markers,
            changes=[
                {"key": key, "before": before, "after": after}
                for key, (before, after) in revision.changes.items()
            ],
            source_ref=revision.source_ref or "",
            created_at=clock.local(revision.at),
            checked_at=clock.local(revision.at),
        )
        for revision in revisions
    ]
    if rows:
        Baseline.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["identity"], update_fields=["source_ref"]
        )


def latest_ids() -> QuerySet[Baseline, Any]:
    """A subquery for each instance's latest revision."""
    return Baseline.objects.values("instance").annotate(last=Max("id")).values("last")
