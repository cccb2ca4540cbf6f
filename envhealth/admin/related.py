"""Which notices tell of which incidents. No row links them, so they are matched by key and time."""

from datetime import datetime, timedelta

from django.utils import timezone

from envhealth.infra import clock
from envhealth.models import Incident, Notification
from envhealth.store import incidents, payload

# An unstable marker's last notice comes 30 minutes after the end, and a silence may hold it.
LAST_STEP_WITHIN = timedelta(hours=1)
DELIVERED_WITHIN = timedelta(days=8)


def notices_of(row: Incident) -> list[Notification]:
    """Those with a change of its marker, from its start to the first change after its end."""
    ended = row.ended_at or timezone.now()
    notices = Notification.objects.filter(
        instance=row.instance,
        recipient_kind="user",
        source_kind="system",
        source_ref__contains=row.key,
        created_at__range=(row.started_at, ended + DELIVERED_WITHIN),
    )
    found = []
    for notice in notices.order_by("created_at", "id"):
        times = _times(notice).get(row.key, [])
        if any(row.started_at <= at <= ended + LAST_STEP_WITHIN for at in times):
            found.append(notice)
        if row.ended_at and any(at >= row.ended_at for at in times):
            break
    return found


def incidents_of(notice: Notification) -> list[Incident]:
    found = []
    for key, times in _times(notice).items():
        rows = Incident.objects.filter(
            instance=notice.instance, key=key, started_at__lte=max(times)
        )
        rows = incidents.lasting_past(rows, min(times) - LAST_STEP_WITHIN).order_by("started_at")
        found += [r for r in rows if notice.source_ref in (n.source_ref for n in notices_of(r))]
    return found


def _times(notice: Notification) -> dict[str, list[datetime]]:
    changes = payload.parse(notice.payload).changes
    return {c.key: [clock.local(step.at) for step in c.steps] for c in changes if c.steps}
