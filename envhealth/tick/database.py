"""The tick's way to the database, on which every failure becomes a problem and not an error."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import TypeVar

from django.db import connections
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.restore import Account
from envhealth.core.state import State, Step
from envhealth.infra import clock
from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session
from envhealth.models import Notification, Snapshot
from envhealth.store import history, inbox, payload

T = TypeVar("T")

MAX_ROWS = 400

# This runs at every tick, and building a queryset would take longer than the query does.
_NOTICES = """FROM envhealth_notification
    WHERE instance = %s AND source_kind = 'system' AND source_ref LIKE 'env-health:%%'
    ORDER BY id DESC"""


BATCH = 10_000


class Database:
    """Each call is one transaction, and gives None if it fails or the server is down."""

    def __init__(self, session: Session, budget: Budget, *, down: bool) -> None:
        self._session = session
        self._budget = budget
        self._down = down
        self._problems: dict[str, str] = {}

    @property
    def problems(self) -> dict[str, str]:
        if self._session.unfit:  # that explains any other failure
            return {"inbox": self._session.unfit}
        return self._problems

    def inbox(self, work: Callable[[], T]) -> T | None:
        if "inbox" in self._problems:  # a locked table would cost another wait
            return None
        return self._attempt(work, "inbox", _("Cannot use the inbox: %(cause)s"))

    def history(self, work: Callable[[], T]) -> T | None:
        return self._attempt(work, "history", _("Cannot use the baseline's history: %(cause)s"))

    def expiry(self, work: Callable[[], T]) -> T | None:
        return self._attempt(work, "expiry", _("Cannot delete expired prompts: %(cause)s"))

    def _attempt(self, work: Callable[[], T], subject: str, message: str) -> T | None:
        if self._down:
            return None
        try:
            return self._session.run(work, self._budget)
        except Exception as error:
            # A database that fails the inbox usually fails the rest: one cause, one line.
            if subject == "inbox":
                self._problems.clear()
            if "inbox" not in self._problems:
                self._problems[subject] = message % {"cause": describe(error)}
            return None


def read_inbox_state(state: State) -> tuple[State, Account]:
    """The state with its pending notice settled, and the account.

    On an ordinary day this is one indexed query.
    """
    if state.pending:
        state = decision.resolve(state, delivered=inbox.count_delivered(state.pending) > 0)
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


def do_chores(state: State, database: Database, budget: Budget, now: int, in_redis: bool) -> State:
    """Without Redis, the history is also where other instances' admins see this one tick."""
    day = clock.prompt_day()
    is_new_day = state.tidied_on != day.isoformat()
    if state.unrecorded or is_new_day or not in_redis:
        state = database.history(partial(history.record, state, now)) or state
    if is_new_day and _expire(day, database, budget):
        state = replace(state, tidied_on=day.isoformat())
    return state


def _expire(day: date, database: Database, budget: Budget) -> bool:
    """Delete batches for at most one step of the budget. Return whether none are left."""
    spare = max(budget.left - budget.step, budget.step / 2)
    deleted: int | None = BATCH
    while deleted == BATCH and budget.left > spare:
        deleted = database.expiry(partial(_delete_batch, day))
    return deleted is not None and deleted < BATCH


def _delete_batch(day: date) -> int:
    # The ORM would load every row for the sake of a host's catch-all delete receiver.
    table = Snapshot._meta.db_table
    with connections[conf.database].cursor() as cursor:
        cursor.execute(
            f"DELETE FROM {table} WHERE id IN"
            f" (SELECT id FROM {table} WHERE instance = %s AND day < %s LIMIT {BATCH})",
            [conf.instance, day.isoformat()],
        )
        return int(cursor.rowcount)
