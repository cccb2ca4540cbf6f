"""One instance's status for the templates, the other instances in the database, and retiring."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from django.db import Error, transaction
from django.utils.translation import gettext, ngettext

from envhealth.admin import display, stored, trouble
from envhealth.admin.lists import UNNAMED
from envhealth.conf import conf
from envhealth.core.state import worst
from envhealth.infra.db import run_query
from envhealth.infra.errors import describe
from envhealth.models import Baseline, Incident, PushRequest, Snapshot, StoredState
from envhealth.store.report import unsavable
from envhealth.store.status import Status
from envhealth.words import states

T = TypeVar("T")

TONES = ["critical", "warning", "well"]

logger = logging.getLogger("envhealth")


@dataclass
class Overview:
    """One instance's status, ready for the templates."""

    instance: str
    status: Status
    database_error: str = ""  # set by the first query that fails

    @property
    def name(self) -> str:
        return display.instance(self.instance)

    @property
    def filter(self) -> str:
        return self.instance or UNNAMED

    @cached_property
    def verdict(self) -> str:
        """A name for the instance's overall state."""
        status = self.status
        if status.copies.refusal or (not status.kind and status.errors):
            return "unreadable"
        if status.checked_at is None:
            return "never"
        if status.stale:
            return "stale"
        if self.findings:
            return "trouble"
        return "doubt" if self.problems or status.state.unstable else "well"

    @property
    def heading(self) -> str:
        match self.verdict:
            case "unreadable":
                return gettext("The baseline cannot be read")
            case "never":
                return gettext("No tick has run yet")
            case "stale":
                return gettext("Ticks have stopped")
            case "trouble":
                count = len(self.findings)
                text = ngettext("%(count)s thing is wrong", "%(count)s things are wrong", count)
                return text % {"count": count}
            case "doubt":
                return gettext("No marker is bad, but something needs a look")
        return gettext("All is well")

    @property
    def tone(self) -> str:
        """`well`, `warning` or `critical`."""
        if self.verdict == "well":
            return "well"
        return worst(["warning", *(finding.trouble.level for finding in self.findings)])

    @cached_property
    def findings(self) -> list[trouble.Finding]:
        return trouble.findings(self.status)

    @cached_property
    def conditions(self) -> list[dict[str, Any]]:
        """An incident's id is looked up only if the template links to it."""
        return [
            {
                "badge": display.badge(finding.trouble.level),
                "sentence": finding.undated_sentence,
                "incident_id": partial(self._incident_id, finding.key),
                "runs": finding.runs,
                "advice": finding.advice,
                "since": display.when(finding.trouble.since) if finding.trouble.since else "",
            }
            for finding in self.findings
        ]

    def _incident_id(self, key: str) -> int | None:
        return self._open_incident_ids.get(key)

    @cached_property
    def _open_incident_ids(self) -> dict[str, int]:
        rows = Incident.objects.filter(instance=self.instance, ended_at=None)
        return self._query(lambda: dict(rows.values_list("key", "pk"))) or {}

    @cached_property
    def problems(self) -> list[str]:
        """The problems, except those that only repeat the cause of a condition."""
        problems = self.status.problems_besides(self.status.conditions)
        if self.instance == conf.instance and (problem := unsavable(self.status)):
            problems.append(problem)
        return problems

    @property
    def last_tick(self) -> str:
        return display.when(self.status.checked_at)

    @property
    def silences(self) -> dict[str, str]:
        """Each one's text, by its serial."""
        registry = self.status.registry
        return {str(s.serial): states.silence(s, registry) for s in self.status.silences}

    @property
    def unstable(self) -> list[str]:
        return [self.status.registry.label(key) for key in self.status.state.unstable]

    @cached_property
    def held(self) -> str:
        changes = self.status.held.changes
        return display.change_table(changes, self.status.registry) if changes else ""

    @cached_property
    def markers(self) -> str:
        return display.marker_table(self.status) if self.status.state.markers else ""

    def _query(self, work: Callable[[], T]) -> T | None:
        """The overview is also shown while the database is down. It then waits only once."""
        if not (self.status.database_unreachable or self.database_error):
            try:
                return run_query(work)
            except Error as error:
                self.database_error = describe(error)
                logger.warning("The overview is incomplete: %s", self.database_error)
        return None


def others() -> list[Overview]:
    """Each as it saw itself at its last tick. Those in trouble come first."""
    found = [Overview(name, status) for name, status in stored.other_statuses().items()]
    return sorted(found, key=lambda overview: TONES.index(overview.tone))


def retire(name: str) -> None:
    """Delete its state, history and incidents. Its notices and activity are kept."""
    with transaction.atomic(conf.database):
        for model in (Baseline, Incident, StoredState, PushRequest, Snapshot):
            model.objects.filter(instance=name).delete()
