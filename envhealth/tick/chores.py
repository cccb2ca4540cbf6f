"""What a tick does in the database besides telling: history, and expired prompts."""

from datetime import date
from functools import partial

from django.db import connections
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.state import State
from envhealth.infra import clock
from envhealth.infra.threads import Budget
from envhealth.models import Snapshot
from envhealth.store import history
from envhealth.tick.database import Database

BATCH = 10_000


def do(state: State, database: Database, budget: Budget, now: int, in_redis: bool) -> State:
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
