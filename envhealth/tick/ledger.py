"""The tick's dealings with the database. A failure is noted as a problem, and gives None."""

from collections.abc import Callable
from typing import TypeVar

from django.utils import translation
from msgspec.structs import replace

from envhealth import clock
from envhealth.baseline import history
from envhealth.conf import conf
from envhealth.core.severity import worst
from envhealth.core.state import Notice, State
from envhealth.deadline import Budget
from envhealth.errors import describe
from envhealth.inbox import rows, wording
from envhealth.markers.registry import Registry
from envhealth.servers.session import Session
from envhealth.tick import expiry

T = TypeVar("T")


class Ledger:
    def __init__(self, session: Session, budget: Budget, problems: dict[str, str]) -> None:
        self._session = session
        self._budget = budget
        self._problems = problems

    def count(self, notice: Notice) -> int | None:
        """How many recipients have the notice."""
        return self._attempt("inbox", "read the inbox", rows.with_ref(notice.source_ref).count)

    def deliver(self, notice: Notice, state: State, now: int) -> int | None:
        """How many recipients lacked the notice, and now have it."""
        with translation.override(conf.language):
            registry = Registry()
            fields = {
                "title": wording.title(notice.changes, registry),
                "body": wording.body(notice.changes, registry, now),
                "severity": worst(change.severity for change in notice.changes),
                "payload": wording.payload(notice.changes, state.markers),
                "source_kind": "system",
                "source_ref": notice.source_ref,
            }
        return self._attempt(
            "inbox", "write to the inbox", lambda: len(rows.create(rows.RECIPIENTS, **fields))
        )

    def keep_house(self, state: State, now: int) -> State:
        """Without Redis, the history is also where other instances' admins see this one tick."""
        day = clock.prompt_day()
        in_redis = conf.cache is not None and state.markers["redis"] == "connected"
        if in_redis and not state.unrecorded and state.tidied_on == day.isoformat():
            return state

        def work() -> State:
            expiry.delete_before(day)
            return replace(history.record(state, now), tidied_on=day.isoformat())

        return self._attempt("history", "record the baseline's history", work) or state

    def _attempt(self, subject: str, what: str, work: Callable[[], T]) -> T | None:
        try:
            return self._session.run(work, self._budget)
        except Exception as error:
            if "inbox" not in self._problems:  # one cause, one line
                self._problems[subject] = f"Cannot {what}: {describe(error)}"
            return None
