"""The agent's unread notices, read in one query whose cost does not grow with the inbox."""

from dataclasses import dataclass, field

from django.db import connections

from envhealth.conf import conf
from envhealth.infra.db import retrying
from envhealth.models import Notification

MOST_SEVERE = 20
NEWEST = 200
MAX_COUNTED = 10_000

# Every part follows the index of unread rows, which is in order of severity and then of id.
_UNREAD = """SELECT id FROM envhealth_notification
    WHERE instance = %(instance)s AND recipient_kind = 'agent' AND read_at IS NULL"""
_BY_SEVERITY = f"{_UNREAD} ORDER BY severity_rank DESC, id DESC"
_NEWEST_OF_EACH_SEVERITY = " UNION ALL ".join(
    f"SELECT id FROM ({_UNREAD} AND severity_rank = {rank} ORDER BY id DESC LIMIT {NEWEST}) one"
    for rank in range(3)
)
_QUERY = f"""
    SELECT id, severity, source_kind, title, substr(body, 1, 4000) AS body, payload, created_at,
        (SELECT count(*) FROM ({_BY_SEVERITY} LIMIT %(counted)s) counted) AS total
    FROM envhealth_notification WHERE id IN (
        SELECT id FROM ({_BY_SEVERITY} LIMIT {MOST_SEVERE}) severe UNION
        SELECT id FROM ({_NEWEST_OF_EACH_SEVERITY} ORDER BY id DESC LIMIT {NEWEST}) newest
    ) ORDER BY id"""


@dataclass(frozen=True)
class Unread:
    notices: list[Notification] = field(default_factory=list)  # oldest first
    total: int = 0  # at most one more than MAX_COUNTED


def fetch() -> Unread:
    """The most severe and the newest. Only the fields that the context needs are loaded."""
    parameters = {"instance": conf.instance, "counted": MAX_COUNTED + 1}
    notices = retrying(lambda: list(Notification.objects.raw(_QUERY, parameters)))
    return Unread(notices, vars(notices[0])["total"] if notices else 0)


def exists() -> bool:
    """Far cheaper for the server to plan than `fetch`."""

    def ask() -> bool:
        with connections[conf.database].cursor() as cursor:
            cursor.execute(f"{_BY_SEVERITY} LIMIT 1", {"instance": conf.instance})
            return cursor.fetchone() is not None

    return retrying(ask)
