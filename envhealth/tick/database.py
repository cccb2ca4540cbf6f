"""What a tick does in the database. A failure is recorded as a problem, and is not raised."""

from collections.abc import Callable, Collection
from datetime import date
from functools import partial
from typing import TypeVar

from django.db import connections
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import decision, restore
from envhealth.core.restore import Checkpoint, InboxState
from envhealth.core.state import Notice, Problems, State, Step
from envhealth.infra import clock
from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import TickConnection
from envhealth.markers.builtin import POSTGRES
from envhealth.models import Notification, PushRequest, Snapshot
from envhealth.store import history, inbox, incidents, payload, push_requests
from envhealth.tick.collect import Readings

T = TypeVar("T")

# The keys under which this module reports problems.
SUBJECTS = ("inbox", "history", "incidents", "requests", "expiry")
MAX_ROWS = 400  # how many notices are read back after a restore
BATCH = 10_000


class TickDatabase:
    """Each method is one transaction. One that fails, or finds the server down, gives None."""

    def __init__(
        self, connection: TickConnection, readings: Readings, budget: Budget, problems: Problems
    ) -> None:
        self._connection = connection
        self._readings = readings
        self._budget = budget
        self._problems = problems
        self._checkpoint: Checkpoint | None = None  # as the database has it, once that is known

    def latest_revision(self) -> State | None:
        return self._run("history", history.latest)

    def resume(self, state: State) -> State:
        """Add the incidents and pushes that the database has, and the state may have lost."""
        found = self._run("incidents", partial(incidents.read_checkpoint, state))
        self._checkpoint, rows = found or (None, None)
        return restore.resume(state, self._checkpoint or Checkpoint(), rows)

    def read_inbox(self, state: State) -> tuple[State, InboxState | None]:
        """Return the state with its pending notice resolved, and what the inbox has."""
        return self._run("inbox", partial(_read_inbox, state)) or (state, None)

    def count_delivered(self, notice: Notice) -> int | None:
        return self._run("inbox", partial(inbox.count_delivered, notice))

    def deliver(self, notice: Notice, state: State) -> int | None:
        """Return how many rows were created."""
        registry, now = self._readings.registry, self._readings.now
        return self._run("inbox", partial(inbox.deliver, notice, state.markers, registry, now))

    def record_history(self, state: State, *, in_redis: bool) -> State:
        """Write new revisions, and note this tick's time once a day.

        Without Redis it is noted at every tick, since the admins of other instances look here.
        """
        if state.unrecorded or _is_new_day(state) or not in_redis:
            return self._run("history", partial(history.record, state, self._readings.now)) or state
        return state

    def record_incidents(self, state: State, *, in_redis: bool) -> State:
        """Write the incidents and the checkpoint, if they have changed."""
        now = self._readings.now
        wanted = Checkpoint.of(state, now, in_redis=in_redis)
        has_changed = wanted != self._checkpoint or not incidents.are_recorded(state)
        # A checkpoint that could not be read may know more than the state, so it is left alone.
        if self._checkpoint is not None and has_changed:
            found = self._run("incidents", partial(incidents.record, state, now, in_redis=in_redis))
            state, self._checkpoint = found or (state, None)
        return state

    @property
    def keeps_receipts(self) -> bool:
        """Whether the checkpoint has been read, and no write of it has failed."""
        return self._checkpoint is not None

    def push_requests(self) -> list[PushRequest]:
        return self._run("requests", push_requests.waiting) or []

    def update_push_requests(self, requests: list[PushRequest], digests: Collection[str]) -> None:
        if requests:
            self._run("requests", partial(push_requests.update, requests, digests))

    def delete_expired_prompts(self, state: State) -> State:
        """Once a day. What cannot be deleted in one step of the budget is left to the next tick."""
        if not _is_new_day(state):
            return state
        day, budget = clock.prompt_day(), self._budget
        spare = max(budget.left - budget.step, budget.step / 2)
        deleted: int | None = BATCH
        while deleted == BATCH and budget.left > spare:
            deleted = self._run("expiry", partial(_delete_batch, day))
        if deleted is None or deleted == BATCH:
            return state
        self._run("requests", push_requests.delete_abandoned)
        return replace(state, prompts_expired_on=day.isoformat())

    def _run(self, subject: str, work: Callable[[], T]) -> T | None:
        result = None
        # After one failure the inbox is not tried again, because a lock would cost another wait.
        is_failing = subject == "inbox" and "inbox" in self._problems
        if not (self._readings.is_down(POSTGRES) or is_failing):
            try:
                result = self._connection.run(work, self._budget)
            except Exception as error:
                self._report(subject, _failure_message(subject) % {"cause": describe(error)})
        if self._connection.unusable:
            self._report("inbox", self._connection.unusable)
        return result

    def _report(self, subject: str, message: str) -> None:
        """What breaks the inbox usually breaks the other tables too, so only that is reported."""
        if subject == "inbox":
            for other in SUBJECTS:
                self._problems.pop(other, None)
        if "inbox" not in self._problems:
            self._problems[subject] = message


def _failure_message(subject: str) -> str:
    return {
        "inbox": _("Cannot use the inbox: %(cause)s"),
        "history": _("Cannot use the baseline's history: %(cause)s"),
        "incidents": _("Cannot use the table of incidents: %(cause)s"),
        "requests": _("Cannot use the notices that wait to be pushed: %(cause)s"),
        "expiry": _("Cannot delete expired prompts: %(cause)s"),
    }[subject]


def _is_new_day(state: State) -> bool:
    return state.prompts_expired_on != clock.prompt_day().isoformat()


def _read_inbox(state: State) -> tuple[State, InboxState]:
    """Unless a store was restored, this is one indexed query."""
    if state.pending:
        state = decision.resolve(state, delivered=inbox.count_delivered(state.pending) > 0)
    notices = (
        Notification.objects.own()
        .filter(source_kind="system", source_ref__startswith="env-health:")
        .order_by("-id")
    )
    newest = notices.values_list("source_ref", flat=True).first() or ""
    # An empty inbox matches only a state that has written to this database before.
    matches = newest == state.last_notice_ref and (newest or state.last_recorded)
    if matches or state.last_notice_ref is None:
        return state, InboxState(newest)
    if newest:
        return state, _from_notices(newest, list(notices.only("created_at", "payload")[:MAX_ROWS]))
    return state, _from_history(state)


def _from_notices(newest: str, rows: list[Notification]) -> InboxState:
    """`rows` are newest first. A marker that none of them changes has the newest row's value."""
    at, markers = int(rows[0].created_at.timestamp()), payload.parse(rows[0].payload).markers
    last_notified = {key: Step(at, value, value, "info") for key, value in markers.items()}
    notified_steps = set()
    for row in reversed(rows):
        for change in payload.parse(row.payload).changes:
            if change.steps:
                last_notified[change.key] = change.steps[-1]
                notified_steps |= {(change.key, step.at, step.after) for step in change.steps}
    return InboxState(newest, last_notified, frozenset(notified_steps))


def _from_history(state: State) -> InboxState:
    """For an empty inbox. It was pruned if the history is as we left it, and restored if not."""
    row = history.latest()
    if row is None or row.revision_identity == state.last_recorded or row.last_tick is None:
        return InboxState("")
    at = row.last_tick.at
    return InboxState("", {key: Step(at, v, v, "info") for key, v in row.markers.items()})


def _delete_batch(day: date) -> int:
    # Raw SQL, because the ORM would load every row if the host has a global delete receiver.
    table = Snapshot._meta.db_table
    with connections[conf.database].cursor() as cursor:
        cursor.execute(
            f"DELETE FROM {table} WHERE id IN"
            f" (SELECT id FROM {table} WHERE instance = %s AND day < %s LIMIT {BATCH})",
            [conf.instance, day.isoformat()],
        )
        return int(cursor.rowcount)
