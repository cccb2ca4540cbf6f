"""What the database says has been told, to set beside what the stored state believes."""

from django.db import connections

from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.restore import Account
from envhealth.core.state import State, Step
from envhealth.inbox import delivery
from envhealth.models import Notification
from envhealth.store import history, payload

MAX_ROWS = 400

# This runs at every tick, and building a queryset would take longer than the query does.
_NOTICES = """FROM envhealth_notification
    WHERE instance = %s AND source_kind = 'system' AND source_ref LIKE 'env-health:%%'
    ORDER BY id DESC"""


def read(state: State) -> tuple[State, Account]:
    """The state with its pending notice settled, and the account.

    On an ordinary day this is one indexed query.
    """
    if state.pending:
        state = decision.resolve(state, delivered=delivery.count(state.pending) > 0)
    newest = _newest_ref()
    # A state that has never written to this database cannot vouch for an empty inbox.
    if state.last_told is None or (newest == state.last_told and (newest or state.last_recorded)):
        return state, Account(newest)
    return state, _from_notices(newest) if newest else _from_history(state)


def _newest_ref() -> str:
    with connections[conf.database].cursor() as cursor:
        cursor.execute(f"SELECT source_ref {_NOTICES} LIMIT 1", [conf.instance])
        return str((cursor.fetchone() or [""])[0])


def _from_notices(newest: str) -> Account:
    query = f"SELECT id, created_at, payload {_NOTICES} LIMIT {MAX_ROWS}"
    rows = list(Notification.objects.raw(query, [conf.instance]))
    at = int(rows[0].created_at.timestamp())
    words = {key: Step(at, v, v, "info") for key, v in payload.markers_in(rows[0].payload).items()}
    told = set()
    for row in reversed(rows):
        for change in payload.changes_in(row.payload):
            if steps := payload.steps_in(change):
                words[change["key"]] = steps[-1]
                told |= {(change["key"], step.at, step.after) for step in steps}
    return Account(newest, words, frozenset(told))


def _from_history(state: State) -> Account:
    """An empty inbox has been pruned if the history is as we left it, and restored if not."""
    row = history.latest()
    if row is None or row.revision_identity == state.last_recorded or row.last_tick is None:
        return Account("")
    words = {key: Step(row.last_tick.at, v, v, "info") for key, v in row.markers.items()}
    return Account("", words)
