"""Which notices tell of which incidents. Each step of a notice has the ids of its incidents."""

from functools import reduce
from operator import or_

from django.db.models import Q

from envhealth.models import Incident, Notification
from envhealth.store import payload
from envhealth.store.incidents import from_row


def notices_of(row: Incident) -> list[Notification]:
    """The user's, oldest first."""
    notices = Notification.objects.filter(
        instance=row.instance,
        recipient_kind="user",
        source_kind="system",
        created_at__gte=row.started_at,
    )
    # The database narrows them down by the text of their payloads.
    ids = _ids_of(row)
    mentions = reduce(or_, (Q(payload__icontains=id_) for id_ in ids))
    found = notices.filter(mentions, source_ref__contains=row.key).order_by("created_at", "id")
    return [notice for notice in found if ids & _ids_in(notice)]


def incidents_of(notice: Notification) -> list[Incident]:
    """Oldest first."""
    ids = _ids_in(notice)
    rows = Incident.objects.filter(instance=notice.instance).order_by("started_at", "id")
    found = list(rows.filter(identity__in=ids))
    if len(found) == len(ids):
        return found
    # The others have become part of a later incident, or have been pruned.
    keys = [change.key for change in payload.parse(notice.payload).changes]
    joined = rows.filter(key__in=keys, facts__has_key="absorbed")
    return [row for row in rows.filter(identity__in=ids) | joined if ids & _ids_of(row)]


def _ids_of(row: Incident) -> set[str]:
    return {row.identity, *from_row(row).absorbed}


def _ids_in(notice: Notification) -> set[str]:
    changes = payload.parse(notice.payload).changes
    return {id_ for change in changes for step in change.steps for id_ in step.incident_ids}
