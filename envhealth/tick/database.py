"""The tick's way to the database, on which every failure becomes a problem and not an error."""

from collections.abc import Callable
from typing import TypeVar

from django.utils.translation import gettext as _

from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session

T = TypeVar("T")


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
