"""Writing and reading this instance's notifications."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, connections, transaction
from django.db.models import QuerySet
from django.utils import timezone

from envhealth.conf import conf
from envhealth.core.fields import Value
from envhealth.core.state import SEVERITIES, Notice, worst
from envhealth.infra import validate
from envhealth.infra.db import BusyError, run_query, unless_misconfigured, with_lock_timeout
from envhealth.infra.errors import InvalidInputError
from envhealth.markers.registry import Registry
from envhealth.models import Notification
from envhealth.store import payload, push_requests
from envhealth.words.notices import Writer

RECIPIENTS = ("user", "agent")

MOST_SEVERE = 20
NEWEST = 200
MAX_COUNTED = 10_000

# Raw SQL, because it runs on every chat turn. Every subquery uses the partial index of unread rows,
# which is ordered by severity and then id, so the cost does not grow with the inbox.
_UNREAD = """SELECT id FROM envhealth_notification
    WHERE instance = %(instance)s AND recipient_kind = 'agent' AND read_at IS NULL"""
_BY_SEVERITY = f"{_UNREAD} ORDER BY severity_rank DESC, id DESC"
ANY_UNREAD = f"{_BY_SEVERITY} LIMIT 1"  # much cheaper than `fetch_unread`
_NEWEST_OF_EACH_SEVERITY = " UNION ALL ".join(
    f"SELECT id FROM ({_UNREAD} AND severity_rank = {rank} ORDER BY id DESC LIMIT {NEWEST}) one"
    for rank in range(3)
)
_UNREAD_QUERY = f"""
    SELECT id, severity, source_kind, title, substr(body, 1, 4000) AS body, payload, created_at,
        (SELECT count(*) FROM ({_BY_SEVERITY} LIMIT %(counted)s) counted) AS total
    FROM envhealth_notification WHERE id IN (
        SELECT id FROM ({_BY_SEVERITY} LIMIT {MOST_SEVERE}) severe UNION
        SELECT id FROM ({_NEWEST_OF_EACH_SEVERITY} ORDER BY id DESC LIMIT {NEWEST}) newest
    ) ORDER BY id"""


def create(to: Iterable[str], **fields: Any) -> list[Notification]:
    """Create a row for each recipient that lacks this `source_ref`.

    Call it inside a transaction.
    """
    created = []
    for kind in to:
        name = conf.instance if kind == "agent" else ""
        try:
            with transaction.atomic(conf.database):
                row = Notification.objects.create(
                    instance=conf.instance, recipient_kind=kind, recipient_id=name, **fields
                )
        except IntegrityError:
            if not with_ref(fields["source_ref"]).filter(recipient_kind=kind).exists():
                raise
        else:
            created.append(row)
    return created


def with_ref(source_ref: str) -> QuerySet[Notification]:
    # SQLite uses the partial unique index only if the query repeats its condition.
    return Notification.objects.own().filter(source_ref=source_ref).exclude(source_ref="")


@unless_misconfigured(list[Notification])
def notify(
    title: str,
    body: str = "",
    source_ref: str = "",
    severity: str = "info",
    to: Iterable[str] = RECIPIENTS,
    *,
    push: bool = False,
) -> list[Notification]:
    """Send one of the host's own notices. Return the rows that were created.

    With `push`, the next tick also sends it to NOTIFY_URLS.
    """
    validate.flag("push", push)
    kinds = {validate.choice("to", kind, RECIPIENTS) for kind in validate.one_or_more("to", to)}
    if not kinds:
        raise InvalidInputError("to", "must name a recipient.")
    fields = {
        "title": validate.text("title", title, validate.TITLE),
        "body": validate.text("body", body, validate.BODY, required=False),
        "source_ref": validate.text("source_ref", source_ref, validate.SOURCE_REF, required=False),
        "severity": validate.choice("severity", severity, SEVERITIES),
        "source_kind": "host",
    }
    recipients = [kind for kind in RECIPIENTS if kind in kinds]

    def write() -> list[Notification]:
        created = create(recipients, **fields)
        # Push only if no recipient had it before.
        if push and len(created) == len(recipients):
            push_requests.add(created[0])
        return created

    if not (source_ref and connections[conf.database].in_atomic_block):
        return run_query(write, atomic=True)
    try:
        return with_lock_timeout(write)
    except BusyError:
        # Another open transaction has this `source_ref`, and waiting for it could deadlock. Try
        # again after the caller's commit, in case that one rolls back.
        transaction.on_commit(lambda: run_query(write, atomic=True), conf.database, robust=True)
        return []


def list_notifications(
    recipient: str = "agent", unread: bool = True, *, limit: int | None = None
) -> list[Notification]:
    """Newest first. With `unread=False`, read notices are listed too."""
    rows = newest(recipient, unread=unread)
    if limit is not None:
        rows = rows[: validate.whole_number("limit", limit)]
    return run_query(lambda: list(rows.all()))


@unless_misconfigured(int)
def mark_read(ids: Iterable[int], *, recipient: str | None = None) -> int:
    """Return how many were unread. Rows of other instances, or recipients, are left alone."""
    ids = [
        validate.whole_number(f"ids[{n}]", id_) for n, id_ in enumerate(validate.batch("ids", ids))
    ]
    rows = Notification.objects.own() if recipient is None else _of(recipient)
    if not ids:
        return 0
    # Skip locked rows: another transaction is marking them, and may last a whole request.
    free = rows.filter(id__in=ids, read_at=None).select_for_update(skip_locked=True)
    marking = rows.filter(id__in=free.values("id"))
    return run_query(lambda: marking.update(read_at=timezone.now()), atomic=True)


def newest(recipient: str, *, unread: bool) -> QuerySet[Notification]:
    rows = _of(recipient).order_by("-id")
    return rows.filter(read_at=None) if unread else rows


def _of(recipient: str) -> QuerySet[Notification]:
    kind = validate.choice("recipient", recipient, RECIPIENTS)
    return Notification.objects.own().filter(recipient_kind=kind)


def deliver(notice: Notice, markers: Mapping[str, Value], registry: Registry, now: int) -> int:
    """Write a tick's notice, inside a transaction. Return how many rows were created."""
    title, body = Writer(registry, markers, now).notice(notice.changes)
    created = create(
        RECIPIENTS,
        title=title,
        body=body,
        severity=worst(change.severity for change in notice.changes),
        payload=payload.to_json(payload.build(notice.changes, markers)),
        source_kind="system",
        source_ref=notice.source_ref,
    )
    return len(created)


def count_delivered(notice: Notice) -> int:
    """How many recipients have the notice."""
    return with_ref(notice.source_ref).count()


@dataclass(frozen=True)
class Unread:
    notices: list[Notification] = field(default_factory=list)  # oldest first
    total: int = 0  # at most one more than MAX_COUNTED
    # The id of the last notice that the stored baseline knows of, or None if that is unknown.
    last_known_id: int | None = None


def fetch_unread(last_notice_ref: str | None) -> Unread:
    """The agent's most severe and newest unread notices, with only the fields that it is shown."""
    parameters = {"instance": conf.instance, "counted": MAX_COUNTED + 1}

    def read() -> Unread:
        if not (notices := list(Notification.objects.raw(_UNREAD_QUERY, parameters))):
            return Unread()
        last_known_id = 0 if last_notice_ref == "" else None
        if last_notice_ref:
            known = with_ref(last_notice_ref).filter(recipient_kind="agent")
            last_known_id = max(known.values_list("id", flat=True), default=None)
        return Unread(notices, vars(notices[0])["total"], last_known_id)

    return run_query(read)
