"""The `Baseline` rows: the history of the baseline, for the admin."""

from typing import Any

from django.db.models import Max, QuerySet
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.state import Revision, State
from envhealth.infra import clock
from envhealth.models import Baseline
from envhealth.store import payload


def record(state: State, now: int) -> State:
    """Write the queued revisions, and the current one if the database is new or was restored."""
    _write(state.unrecorded)
    if not Baseline.objects.filter(identity=state.revision_identity).exists():
        _write((Revision(state.revision_identity, state.revision, now, state.markers, {}, ""),))
    return replace(state, unrecorded=tuple(r for r in state.unrecorded if r.awaits_notice))


def changes_of(row: Baseline) -> tuple[payload.ChangeEntry, ...]:
    return payload.parse({"changes": row.changes}).changes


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
