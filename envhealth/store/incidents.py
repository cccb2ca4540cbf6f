"""The `Incident` rows. A tick writes them from its state, and never reads them back."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from msgspec.structs import replace

from envhealth import models
from envhealth.conf import conf
from envhealth.core.incidents import COUNTED, RESTARTED
from envhealth.core.marker import KEY_PATTERN, LIST_SEPARATOR
from envhealth.core.state import IncidentState, State
from envhealth.infra import clock, validate
from envhealth.infra.db import run_query
from envhealth.infra.errors import InvalidInputError
from envhealth.markers.builtin import MCP_CONNECTED
from envhealth.markers.registry import Registry
from envhealth.words.phrases import is_one_name

# A restart is not a time that a process was down, and a missed run is not a failure.
COUNTED_APART = (RESTARTED, "overdue")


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


def from_row(row: models.Incident) -> IncidentState:
    return IncidentState(
        id=row.identity,
        key=row.key,
        level="critical" if row.level == "critical" else "warning",
        value=row.value,
        started_at=int(row.started_at.timestamp()),
        ended_at=int(row.ended_at.timestamp()) if row.ended_at else None,
        cause=row.cause,
        occurrence=row.occurrence,
        was_unstable=row.was_unstable,
        recorded=True,
    )


def as_dict(incident: IncidentState) -> dict[str, Any]:
    return {
        "key": incident.key,
        "level": incident.level,
        "value": incident.value,
        "cause": incident.cause,
        "started_at": clock.iso(incident.started_at),
        "ended_at": None if incident.ended_at is None else clock.iso(incident.ended_at),
    }


def record(state: State) -> State:
    """Write the incidents that have changed. Call it inside a transaction."""
    return replace(state, incidents=tuple(_write(state.incidents)))


def _write(incidents: Iterable[IncidentState]) -> Iterable[IncidentState]:
    rows = models.Incident.objects.own()
    for incident in incidents:
        if incident.recorded:
            yield incident
            continue
        if incident.absorbed:
            rows.filter(identity__in=incident.absorbed).delete()
        occurrence = 1 + _count_earlier(incident)
        fields = {
            "key": incident.key,
            "level": incident.level,
            "value": incident.value,
            "cause": incident.cause,
            "started_at": clock.local(incident.started_at),
            "ended_at": None if incident.ended_at is None else clock.local(incident.ended_at),
            "occurrence": occurrence,
            "was_unstable": incident.was_unstable,
        }
        if not rows.filter(identity=incident.id).update(**fields):
            rows.create(instance=conf.instance, identity=incident.id, **fields)
        yield replace(incident, occurrence=occurrence, recorded=True)


def _count_earlier(incident: IncidentState) -> int:
    """Those of the 30 days before it that the same sentence would describe."""
    began = incident.started_at
    month = clock.local(max(0, began - COUNTED)), clock.local(began)
    rows = models.Incident.objects.own().filter(key=incident.key, started_at__range=month)
    rows = rows.exclude(identity=incident.id)
    for kind in COUNTED_APART:
        rows = rows.filter(Q(value=kind) if incident.value == kind else ~Q(value=kind))
    if incident.key == MCP_CONNECTED.key and is_one_name(incident.cause):
        causes = rows.values_list("cause", flat=True)
        return sum(incident.cause in cause.split(LIST_SEPARATOR) for cause in causes)
    return rows.count()


def _checked_key(key: str) -> str:
    """A marker that is no longer configured still has its incidents."""
    registry = Registry()
    if isinstance(key, str) and re.fullmatch(KEY_PATTERN, key):
        rows = models.Incident.objects.own().filter(key=key)
        if registry.knows(key) or run_query(rows.exists):
            return key
    raise InvalidInputError("key", f"is {registry.describe_unknown(key)}.")
