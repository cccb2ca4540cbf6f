"""Which of a marker's sentences the admin shows: the present one, or the one for what is over."""

from dataclasses import dataclass

from msgspec.structs import replace

from envhealth.admin import display
from envhealth.core.phrases import Sentence, Today, Trouble
from envhealth.core.state import rank
from envhealth.models import Incident
from envhealth.store.incidents import from_row
from envhealth.store.status import Status
from envhealth.words import states


@dataclass(frozen=True)
class Finding:
    """What is wrong with one marker now."""

    status: Status
    key: str
    trouble: Trouble

    @property
    def sentence(self) -> Sentence:
        return states.present(self.status.registry[self.key], self.trouble)

    @property
    def undated_sentence(self) -> Sentence:
        return states.present(self.status.registry[self.key], replace(self.trouble, since=None))

    @property
    def advice(self) -> str:
        if self.trouble.is_unstable:  # it is fine at this moment
            return ""
        return states.advice(self.status.registry[self.key], self.trouble.value)

    @property
    def runs(self) -> str:
        return display.runs_of(self.status, self.key)


def findings(status: Status) -> list[Finding]:
    """The worst first."""
    found = [_finding(status, key) for key in status.troubled]
    return sorted(found, key=lambda finding: -rank(finding.trouble.level))


def of_open_incident(row: Incident, status: Status) -> Finding:
    if row.key in status.troubled:
        return _finding(status, row.key)
    # The state is missing or is out of step with the row, so the row is all that is known.
    known = from_row(row)
    trouble = Trouble(known.value, known.level, known.cause, known.missing, known.started_at)
    return Finding(status, row.key, trouble)


def story(row: Incident, status: Status, today: Today = None) -> Sentence:
    """An incident that has ended is told from its row alone, which has only what stays true."""
    if row.ended_at is None:
        return of_open_incident(row, status).sentence
    return states.past(status.registry[row.key], from_row(row), today)


def _finding(status: Status, key: str) -> Finding:
    trouble = status.trouble(key)
    if trouble.is_unstable and (now := status.conditions.get(key)):
        # The agent is spared each flip, but a person who looks wants to know how it is now.
        trouble = Trouble(now.value, now.level, now.cause, now.missing, now.since, now.number)
    if status.stale:
        trouble = replace(trouble, is_last_known=True)
    return Finding(status, key, trouble)
