"""The `Incident` rows. A tick writes them from its state, and never reads them back."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from django.db.models import Q, QuerySet
from msgspec import Struct
from msgspec.structs import asdict, replace

from envhealth import models
from envhealth.conf import conf
from envhealth.core.incidents import COUNTED
from envhealth.core.marker import KEY_PATTERN, Marker
from envhealth.core.state import IncidentState, State
from envhealth.infra import clock, validate
from envhealth.infra.db import run_query
from envhealth.infra.errors import InvalidInputError
from envhealth.markers.registry import Registry


class Facts(Struct, frozen=True, omit_defaults=True):
    """The fields of `IncidentState` that no query needs, as a row's `facts` holds them."""

    missing: tuple[str, ...] = ()
    count: int = 0
    is_approximate: bool = False
    is_pause: bool = False
    recovered_at: int | None = None
    absorbed: tuple[str, ...] = ()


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
        **asdict(msgspec.convert(row.facts, Facts)),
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


def record(state: State, markers: Mapping[str, Marker]) -> State:
    """Write the incidents that have changed. Call it inside a transaction."""
    written = (i if i.recorded else _write(i, markers[i.key]) for i in state.incidents)
    return replace(state, incidents=tuple(written))


def _write(incident: IncidentState, marker: Marker) -> IncidentState:
    rows = models.Incident.objects.own()
    if incident.absorbed:
        rows.filter(identity__in=incident.absorbed).delete()
    occurrence = 1 + _count_earlier(incident, marker)
    fields = {
        "key": incident.key,
        "level": incident.level,
        "value": incident.value,
        "cause": incident.cause,
        "started_at": clock.local(incident.started_at),
        "ended_at": None if incident.ended_at is None else clock.local(incident.ended_at),
        "occurrence": occurrence,
        "was_unstable": incident.was_unstable,
        "facts": msgspec.to_builtins(msgspec.convert(incident, Facts, from_attributes=True)),
    }
    if not rows.filter(identity=incident.id).update(**fields):
        rows.create(instance=conf.instance, identity=incident.id, **fields)
    return replace(incident, occurrence=occurrence, recorded=True)


def _count_earlier(incident: IncidentState, marker: Marker) -> int:
    """Those of the 30 days before it that the same sentence would describe."""
    began = incident.started_at
    month = clock.local(max(0, began - COUNTED)), clock.local(began)
    rows = models.Incident.objects.own().filter(key=incident.key, started_at__range=month)
    rows = rows.exclude(identity=incident.id)
    if marker.has_kinds:
        rows = rows.filter(value=incident.value)
    if len(incident.missing) == 1:
        earlier = [from_row(row) for row in rows]
        return len([other for other in earlier if incident.missing[0] in other.missing])
    return rows.count()


def _checked_key(key: str) -> str:
    """A marker that is no longer configured still has its incidents."""
    registry = Registry()
    if isinstance(key, str) and re.fullmatch(KEY_PATTERN, key):
        rows = models.Incident.objects.own().filter(key=key)
        if registry.knows(key) or run_query(rows.exists):
            return key
    raise InvalidInputError("key", f"is {registry.describe_unknown(key)}.")
