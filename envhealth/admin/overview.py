"""The answer to "is all well?", for the top of a page."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property, partial
from typing import Any, Self, TypeVar

from django.db import Error
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext

from envhealth.admin import display
from envhealth.admin.lists import COUNT_AHEAD, UNNAMED
from envhealth.conf import conf
from envhealth.core.phrases import Trouble
from envhealth.core.state import worst
from envhealth.infra import clock
from envhealth.infra.db import run_query
from envhealth.infra.errors import describe
from envhealth.models import Incident, Notification
from envhealth.store.incidents import from_row
from envhealth.store.report import blindness_warnings, unsavable
from envhealth.store.status import Status, read_status
from envhealth.words import states

T = TypeVar("T")

MAX_LISTED = 3
MAX_RECENT = 5

logger = logging.getLogger("envhealth")


@dataclass
class Overview:
    """One instance's status, ready for the templates."""

    instance: str
    status: Status
    has_failed: bool = False

    @property
    def name(self) -> str:
        return display.instance(self.instance)

    @property
    def filter(self) -> str:
        return self.instance or UNNAMED

    @property
    def verdict(self) -> str:
        """A name for the overall state, which `verdict.html` turns into a heading."""
        status = self.status
        if status.copies.refusal or (not status.kind and status.errors):
            return "unreadable"
        if status.checked_at is None:
            return "never"
        if status.stale:
            return "stale"
        if status.conditions:
            return "trouble"
        return "doubt" if self.problems or status.state.unstable else "well"

    @property
    def tone(self) -> str:
        """`well`, `warning` or `critical`."""
        level = worst(found.level for found in self.status.conditions.values())
        return "well" if self.verdict == "well" else worst([level, "warning"])

    @cached_property
    def conditions(self) -> list[dict[str, Any]]:
        return [
            {
                "level": display.badge(row.level),
                "subject": display.subject(self.status.registry.label(key), row.value),
                "incident_id": cache(partial(self._incident_id, key)),
                "reading": gettext("last known value") if row.last_known else row.reading,
                "cause": self._cause(key),
                "advice": row.advice,
                "since": row.since is not None and display.when(row.since),
            }
            for key, row in self.status.conditions.items()
        ]

    def _cause(self, key: str) -> str:
        """A value does not show that it is growing, so that needs a sentence."""
        marker, row = self.status.registry[key], self.status.conditions[key]
        trouble = Trouble(row.value, row.level, row.cause)
        is_trend = states.is_growing(marker, trouble)
        return states.present(marker, trouble).text if is_trend else row.cause

    def _incident_id(self, key: str) -> int | None:
        rows = Incident.objects.filter(instance=self.instance, key=key, ended_at=None)
        return self._query(rows.values_list("pk", flat=True).first)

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
        if not (self.status.database_unreachable or self.has_failed):
            try:
                return run_query(work)
            except Error as error:
                logger.warning("The overview is incomplete: %s", describe(error))
                self.has_failed = True
        return None


class OwnOverview(Overview):
    """This instance's status, and what else the database has that needs attention."""

    @classmethod
    def read(cls) -> Self:
        return cls(conf.instance, read_status(or_database=True))

    @property
    def verdict(self) -> str:
        verdict = super().verdict
        if verdict == "well" and self.urgent_notices:
            return "urgent"
        return "elsewhere" if verdict == "well" and self.trouble_elsewhere else verdict

    @property
    def tone(self) -> str:
        is_critical = any(found["level"] == "critical" for found in self.trouble_elsewhere)
        return "critical" if is_critical or self.urgent_level == "critical" else super().tone

    @cached_property
    def blindness(self) -> list[str]:
        return blindness_warnings(self.status.state)

    @cached_property
    def unread(self) -> int | None:
        """The person's unread notices, up to one past the limit. None if that cannot be read."""
        return self._query(_unread().values("pk")[: COUNT_AHEAD + 1].count)

    @property
    def unread_over(self) -> int | None:
        """The limit, if there are more unread notices than that."""
        return COUNT_AHEAD if (self.unread or 0) > COUNT_AHEAD else None

    @cached_property
    def urgent_notices(self) -> list[dict[str, Any]]:
        """The first few unread alarms from any instance's host. No marker stands for them."""
        rows = _alarms().order_by("-severity_rank", "-id").only("title", "severity", "instance")
        return [
            {
                "row": row,
                "badge": display.badge(row.severity),
                "elsewhere": row.instance != conf.instance and display.instance(row.instance),
            }
            for row in self._query(lambda: list(rows[:MAX_LISTED])) or []
        ]

    @property
    def urgent_level(self) -> str:
        return self.urgent_notices[0]["row"].severity if self.urgent_notices else ""

    @cached_property
    def urgent_count(self) -> int:
        """How many are as severe as the worst one."""
        rows = _alarms().filter(severity=self.urgent_level).values("pk")
        return self._query(rows[:COUNT_AHEAD].count) or 0

    @cached_property
    def trouble_elsewhere(self) -> list[dict[str, str]]:
        """The first few open incidents of other instances. "critical" sorts before "warning"."""
        rows = Incident.objects.filter(ended_at=None).exclude(instance=conf.instance)
        first = self._query(lambda: list(rows.order_by("level", "instance", "id")[:MAX_LISTED]))
        return [
            {
                "level": row.level,
                "badge": display.badge(row.level),
                "instance": display.instance(row.instance),
                "subject": display.subject(self.status.registry.label(row.key), row.value),
            }
            for row in first or []
        ]

    @cached_property
    def ended_lately(self) -> list[Incident]:
        """In the last 24 hours, the worst and then the longest first."""
        rows = Incident.objects.own().filter(ended_at__gte=timezone.now() - timedelta(days=1))
        by_weight = rows.order_by("level", F("started_at") - F("ended_at"), "-id")
        return self._query(lambda: list(by_weight[: MAX_RECENT + 1])) or []

    @property
    def has_more_recent(self) -> bool:
        return len(self.ended_lately) > MAX_RECENT

    @cached_property
    def recent(self) -> list[dict[str, Any]]:
        """Those that ended lately, or else the last one. The open ones are shown as conditions."""
        closed = Incident.objects.own().exclude(ended_at=None).order_by("-ended_at", "-id")
        rows = self.ended_lately[:MAX_RECENT] or self._query(lambda: list(closed[:1])) or []
        return [
            {"id": row.pk, "level": display.badge(row.level), "text": display.prose(told.text)}
            for row in rows
            for told in [states.past(self.status.registry[row.key], from_row(row), clock.today())]
        ]


def _alarms() -> QuerySet[Notification]:
    rows = Notification.objects.filter(read_at=None, source_kind="host", recipient_kind="user")
    return rows.filter(severity_rank__gt=0)


def _unread() -> QuerySet[Notification]:
    return Notification.objects.own().filter(recipient_kind="user", read_at=None)
