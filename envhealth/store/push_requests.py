"""The host's notices that wait to be pushed. They commit or roll back with the notice itself."""

from collections.abc import Collection, Iterable
from datetime import timedelta

import msgspec
from django.utils import timezone

from envhealth.conf import conf
from envhealth.core import pushes
from envhealth.core.state import Receipt
from envhealth.core.text import harmless, one_line, shorten
from envhealth.models import Notification, PushRequest

MAX_PER_TICK = 200
MAX_BODY = 4000
NEVER_TRIED_FOR = timedelta(days=7)  # as when no tick has NOTIFY_URLS


def add(notice: Notification) -> None:
    PushRequest.objects.create(
        instance=conf.instance,
        title=one_line(notice.title),
        body=shorten(harmless(notice.body), MAX_BODY),
        severity=notice.severity,
    )


def waiting() -> list[PushRequest]:
    return list(PushRequest.objects.own().order_by("id")[:MAX_PER_TICK])


def receipt_of(request: PushRequest, digest: str) -> Receipt | None:
    return msgspec.convert(request.receipts.get(digest), Receipt | None)


def update(requests: Iterable[PushRequest], digests: Collection[str]) -> None:
    """Store the receipts. Delete the requests that every target has, or that are too old."""
    oldest = timezone.now() - timedelta(seconds=pushes.RETRY_FOR)
    for request in requests:
        row = PushRequest.objects.filter(pk=request.pk)
        receipts = [receipt_of(request, digest) for digest in digests]
        if request.created_at < oldest or all(r and not r.partial_sends for r in receipts):
            row.delete()
        else:
            row.update(receipts=request.receipts)


def delete_abandoned() -> None:
    PushRequest.objects.own().filter(created_at__lt=timezone.now() - NEVER_TRIED_FOR).delete()
