"""What the database says has been told, to set beside what the stored state believes."""

from django.db.models import QuerySet

from envhealth.baseline import history
from envhealth.core import decision
from envhealth.core.restore import Account
from envhealth.core.state import State, Step
from envhealth.inbox import delivery, payload
from envhealth.models import Notification

MAX_ROWS = 400


def read(state: State) -> tuple[State, Account]:
    """The state with its pending notice settled, and the account.

    On an ordinary day this is one indexed query, or two while the inbox is empty.
    """
    if state.pending:
        state = decision.resolve(state, delivered=delivery.count(state.pending) > 0)
    newest = _notices().values_list("source_ref", flat=True).first() or ""
    if state.last_told is None or (newest and newest == state.last_told):
        return state, Account(newest)
    return state, _from_notices(newest) if newest else _from_history(state)


def _notices() -> QuerySet[Notification]:
    ticks = Notification.objects.own().filter(source_kind="system")
    return ticks.filter(source_ref__startswith="env-health:").order_by("-id")


def _from_notices(newest: str) -> Account:
    rows = list(_notices().values_list("created_at", "payload")[:MAX_ROWS])
    at, latest = int(rows[0][0].timestamp()), rows[0][1]
    words = {key: Step(at, v, v, "info") for key, v in payload.markers_in(latest).items()}
    told = set()
    for _, document in reversed(rows):
        for change in payload.changes_in(document):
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
