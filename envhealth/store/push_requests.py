"""The host's notices that wait to be pushed. They commit or roll back with the notice itself."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from envhealth.conf import conf
from envhealth.core import pushes
from envhealth.core.state import make_id
from envhealth.core.text import harmless, one_line, shorten
from envhealth.models import Notification, PushRequest

MAX_BODY = 4000
NEVER_TRIED_FOR = timedelta(days=7)  # as when no tick has NOTIFY_URLS


def add(notice: Notification) -> None:
    PushRequest.objects.create(
        instance=conf.instance,
        title=one_line(notice.title),
        body=shorten(harmless(notice.body), MAX_BODY),
        severity=notice.severity,
    )


def waiting() -> dict[str, int]:
    """The requests' primary keys, oldest first, by their ids in a target's log.

    An id includes the time, because a database that was restored gives out its keys again.
    """
    rows = PushRequest.objects.own().order_by("id").values_list("id", "created_at")
    return {make_id(pk, int(created_at.timestamp())): pk for pk, created_at in rows}


def delete_finished(sent_to_all: list[int]) -> None:
    """Also delete those that have been tried for long enough."""
    oldest = timezone.now() - timedelta(seconds=pushes.RETRY_FOR)
    PushRequest.objects.own().filter(Q(pk__in=sent_to_all) | Q(created_at__lt=oldest)).delete()


def delete_abandoned() -> None:
    PushRequest.objects.own().filter(created_at__lt=timezone.now() - NEVER_TRIED_FOR).delete()
