"""What a tick does in the database. A failure is recorded as a problem, and is not raised."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TypeVar

from django.db import connections
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.restore import InboxState
from envhealth.core.state import Notice, Problems, State, Step
from envhealth.infra import clock
from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import TickConnection
from envhealth.markers.servers import POSTGRES
from envhealth.models import Notification, PushRequest, Snapshot
from envhealth.store import baseline, history, inbox, incidents, payload, push_requests
from envhealth.tick.collect import Readings

T = TypeVar("T")

# The keys under which this module reports problems.
SUBJECTS = ("inbox", "state", "history", "incidents", "requests", "expiry")
MAX_ROWS = 400  # how many notices are read back after a restore
BATCH = 10_000


@dataclass
class TickDatabase:
    """Each method is one transaction. One that fails, or finds the server down, gives None."""

    connection: TickConnection
    readings: Readings
    budget: Budget
    problems: Problems

    def read_state(self) -> bytes | None:
        """The stored document, which is empty if there is none."""
        return self._run("state", lambda: baseline.read_row() or b"", only_reads=True)

    def write_state(self, data: bytes) -> bool:
        return self._run("state", partial(_write_state, data)) is not None

    def read_inbox(self, state: State, copy: State | None) -> tuple[State, InboxState | None]:
        """Return the state with its pending notice resolved, and what the inbox has.

        `copy` is the database's own copy of the state.
        """
        return self._run("inbox", partial(_read_inbox, state, copy)) or (state, None)

    def count_delivered(self, notice: Notice) -> int | None:
        return self._run("inbox", partial(inbox.count_delivered, notice))

    def deliver(self, notice: Notice, state: State) -> int | None:
        """Return how many rows were created."""
        registry, now = self.readings.registry, self.readings.now
        return self._run("inbox", partial(inbox.deliver, notice, state.markers, registry, now))

    def write_rows(self, state: State, *, is_in_step: bool) -> State:
        """Write the new revisions and incidents. Unless `is_in_step`, rows may have been lost."""
        if not all(incident.recorded for incident in state.incidents):
            state = (
                self._run("incidents", partial(incidents.record, state, self.readings.registry))
                or state
            )
        if state.unrecorded or not is_in_step:
            return self._run("history", partial(history.record, state, self.readings.now)) or state
        return state

    def waiting_requests(self) -> dict[str, int]:
        return self._run("requests", push_requests.waiting) or {}

    def load_requests(self, keys: Collection[int]) -> dict[int, PushRequest]:
        return (keys and self._run("requests", partial(PushRequest.objects.in_bulk, keys))) or {}

    def delete_requests(self, sent_to_all: list[int]) -> None:
        self._run("requests", partial(push_requests.delete_finished, sent_to_all))

    def delete_expired_prompts(self, state: State) -> State:
        """Once a day. What cannot be deleted in one step of the budget is left to the next tick."""
        if not _is_new_day(state):
            return state
        day, budget = clock.prompt_day(), self.budget
        spare = max(budget.left - budget.step, budget.step / 2)
        deleted: int | None = BATCH
        while deleted == BATCH and budget.left > spare:
            deleted = self._run("expiry", partial(_delete_batch, day))
        if deleted is None or deleted == BATCH:
            return state
        self._run("requests", push_requests.delete_abandoned)
        return replace(state, prompts_expired_on=day.isoformat())

    def _run(self, subject: str, work: Callable[[], T], *, only_reads: bool = False) -> T | None:
        result = None
        # After one failure these two are not tried again, because a lock would cost another wait.
        is_failing = subject in ("inbox", "state") and subject in self.problems
        is_unreachable = POSTGRES.key in self.readings.unreachable
        is_usable = not (is_unreachable if only_reads else self.readings.is_down(POSTGRES))
        if is_usable and not is_failing:
            try:
                result = self.connection.run(work, self.budget)
            except Exception as error:
                self._report(subject, _failure_message(subject) % {"cause": describe(error)})
        if self.connection.unusable:
            self._report("inbox", self.connection.unusable)
        return result

    def _report(self, subject: str, message: str) -> None:
        """What breaks the inbox usually breaks the other tables too, so only that is reported."""
        if subject == "inbox":
            for other in SUBJECTS:
                self.problems.pop(other, None)
        if "inbox" not in self.problems:
            self.problems[subject] = message


def _failure_message(subject: str) -> str:
    return {
        "inbox": _("Cannot use the inbox: %(cause)s"),
        "state": _("Cannot use the database's copy of the baseline: %(cause)s"),
        "history": _("Cannot use the baseline's history: %(cause)s"),
        "incidents": _("Cannot use the table of incidents: %(cause)s"),
        "requests": _("Cannot use the notices that wait to be pushed: %(cause)s"),
        "expiry": _("Cannot delete expired prompts: %(cause)s"),
    }[subject]


def _is_new_day(state: State) -> bool:
    return state.prompts_expired_on != clock.prompt_day().isoformat()


def _write_state(data: bytes) -> bool:
    if (connection := connections[conf.database]).vendor == "postgresql":
        # A crash that loses this write leaves the copy a tick behind, which the next one repairs.
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL synchronous_commit = off")
    baseline.write_row(data)
    return True


def _read_inbox(state: State, in_database: State | None) -> tuple[State, InboxState]:
    """Unless a store was restored, this is one indexed query."""
    if state.pending:
        state = decision.resolve(state, delivered=inbox.count_delivered(state.pending) > 0)
    ticks = Notification.objects.own().filter(source_kind="system").order_by("-id")
    notices = ticks.filter(source_ref__startswith="env-health:")
    newest = notices.values_list("source_ref", flat=True).first() or ""
    if state.last_notice_ref is None or (newest and newest == state.last_notice_ref):
        return state, InboxState(newest)
    if newest:
        return state, _from_notices(newest, list(notices.only("created_at", "payload")[:MAX_ROWS]))
    # An empty inbox was pruned if the database's copy agrees with ours, and restored if not.
    copy = in_database or state
    at = copy.last_tick.at if copy.last_tick else 0
    differing = copy.markers.items() - state.markers.items()
    return state, InboxState("", {key: Step(at, value, value, "info") for key, value in differing})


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
