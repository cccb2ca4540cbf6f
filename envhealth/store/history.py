"""The `Baseline` rows: history for the admin, and the last resort when no copy is left."""

from typing import Any

import msgspec
from django.db.models import Max, QuerySet
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.state import LastTick, Revision, State, Text, Value
from envhealth.infra import clock
from envhealth.models import Baseline
from envhealth.store import payload


def record(state: State, now: int) -> State:
    """Write the queued revisions, and set `checked_at` on the current one."""
    _write(state.unrecorded)
    current = Baseline.objects.filter(identity=state.revision_identity)
    if not current.update(checked_at=clock.local(now)):  # the database is new or was restored
        _write((Revision(state.revision_identity, state.revision, now, state.markers, {}, ""),))
    unlinked = tuple(revision for revision in state.unrecorded if revision.awaits_notice)
    return replace(state, unrecorded=unlinked, last_recorded=state.revision_identity)


def latest() -> State | None:
    """This instance's latest revision, as a state that has only values."""
    row = Baseline.objects.own().order_by("-id").first()
    return as_state(row) if row else None


def as_state(row: Baseline) -> State | None:
    try:
        markers = msgspec.convert(row.markers, dict[Text, Value])
    except msgspec.ValidationError:  # edited by hand
        return None
    return State(
        markers=markers,
        sequence=0,
        identity=row.identity,
        revision=row.revision,
        revision_identity=row.identity,
        last_notice_ref="",
        last_recorded=row.identity,
        last_tick=LastTick(int(row.checked_at.timestamp())),
    )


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
