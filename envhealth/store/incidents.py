"""The `Incident` rows, and the checkpoint that says whether they match a tick's state."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import uuid4

import msgspec
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from envhealth import models
from envhealth.conf import conf
from envhealth.core.incidents import COUNTED, MAX_CLOSED, MAX_PAUSES
from envhealth.core.marker import KEY_PATTERN
from envhealth.core.restore import Checkpoint
from envhealth.core.state import TICKS, Incident, State
from envhealth.infra import clock, validate
from envhealth.infra.db import run_query
from envhealth.infra.errors import InvalidInputError
from envhealth.markers.registry import Registry


def list_incidents(
    key: str | None = None, since: datetime | None = None, *, limit: int | None = None
) -> list[models.Incident]:
    """Newest first. `since` leaves out those that had ended by then."""
    rows = models.Incident.objects.own().order_by("-started_at", "-id")
    if key is not None:
        rows = rows.filter(key=_checked_key(key))
    if since is not None:
        rows = lasting_past(rows, validate.moment("since", since))
    if limit is not None:
        rows = rows[: validate.whole_number("limit", limit)]
    return run_query(lambda: list(rows.all()))


def lasting_past(rows: QuerySet[models.Incident], moment: datetime) -> QuerySet[models.Incident]:
    return rows.filter(Q(ended_at=None) | Q(ended_at__gte=moment))


def from_row(row: models.Incident) -> Incident:
    return Incident(
        id=row.identity,
        key=row.key,
        level="critical" if row.level == "critical" else "warning",
        value=row.value,
        started_at=int(row.started_at.timestamp()),
        ended_at=int(row.ended_at.timestamp()) if row.ended_at else None,
        cause=row.cause,
        before=row.before,
        occurrence=row.occurrence,
        quiet=row.quiet,
        recorded=True,
    )


def as_dict(incident: Incident) -> dict[str, Any]:
    return {
        "key": incident.key,
        "level": incident.level,
        "value": incident.value,
        "cause": incident.cause,
        "started_at": clock.iso(incident.started_at),
        "ended_at": None if incident.ended_at is None else clock.iso(incident.ended_at),
    }


def latest() -> list[Incident]:
    """The open rows and those that ended last, oldest first."""
    rows = models.Incident.objects.own()
    closed = rows.exclude(ended_at=None).exclude(key=TICKS).order_by("-ended_at", "-id")
    pauses = rows.filter(key=TICKS).order_by("-started_at")
    found = [*rows.filter(ended_at=None), *closed[:MAX_CLOSED], *pauses[:MAX_PAUSES]]
    found.sort(key=lambda row: (row.started_at, row.pk))
    incidents = []
    for row in found:
        with suppress(msgspec.ValidationError):  # a row that was edited must not corrupt the state
            incidents.append(msgspec.convert(msgspec.to_builtins(from_row(row)), Incident))
    return incidents


def own_checkpoint() -> Checkpoint:
    return parse_checkpoint(models.Checkpoint.objects.own().values_list("data", flat=True).first())


def parse_checkpoint(data: object) -> Checkpoint:
    try:
        return msgspec.convert(data, Checkpoint)
    except msgspec.ValidationError:  # there is none yet, or it was edited by hand
        return Checkpoint()


def read_checkpoint(state: State) -> tuple[Checkpoint, list[Incident] | None]:
    """Also return the latest rows, if they may differ from the state's incidents."""
    checkpoint = own_checkpoint()
    matches = state.incidents_token and checkpoint.incidents_token == state.incidents_token
    return checkpoint, None if matches else latest()


def are_recorded(state: State) -> bool:
    return bool(state.incidents_token) and all(incident.recorded for incident in state.incidents)


def record(state: State, now: int, *, in_redis: bool) -> tuple[State, Checkpoint]:
    """Write the incidents that have changed, and the checkpoint. Call it inside a transaction."""
    if not are_recorded(state):
        written = tuple(_write(state.incidents))
        state = replace(state, incidents=written, incidents_token=uuid4().hex)
    checkpoint = Checkpoint.of(state, now, in_redis=in_redis)
    models.Checkpoint.objects.bulk_create(
        [models.Checkpoint(instance=conf.instance, data=msgspec.to_builtins(checkpoint))],
        update_conflicts=True,
        unique_fields=["instance"],
        update_fields=["data"],
    )
    return state, checkpoint


def _write(incidents: Iterable[Incident]) -> Iterable[Incident]:
    rows = models.Incident.objects.own()
    for incident in incidents:
        if incident.recorded:
            yield incident
            continue
        if incident.absorbed:
            rows.filter(identity__in=incident.absorbed).delete()
        # The state keeps only the latest incidents, so its own count may be too low.
        began = incident.started_at
        month = clock.local(max(0, began - COUNTED)), clock.local(began)
        earlier = rows.filter(key=incident.key, started_at__range=month)
        occurrence = 1 + earlier.exclude(identity=incident.id).count()
        fields = {
            "key": incident.key,
            "level": incident.level,
            "value": incident.value,
            "cause": incident.cause,
            "started_at": clock.local(began),
            "ended_at": None if incident.ended_at is None else clock.local(incident.ended_at),
            "before": incident.before,
            "occurrence": occurrence,
            "quiet": incident.quiet,
        }
        if not rows.filter(identity=incident.id).update(**fields):
            rows.create(instance=conf.instance, identity=incident.id, **fields)
        yield replace(incident, occurrence=occurrence, recorded=True)


def _checked_key(key: str) -> str:
    """A marker that is no longer configured still has its incidents."""
    registry = Registry()
    if isinstance(key, str) and re.fullmatch(KEY_PATTERN, key):
        rows = models.Incident.objects.own().filter(key=key)
        if registry.knows(key) or run_query(rows.exists):
            return key
    raise InvalidInputError("key", f"is {registry.describe_unknown(key)}.")
