"""The answer to "is all well?", for the top of a page."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db import Error
from django.utils.translation import gettext

from envhealth.admin import display
from envhealth.admin.base import COUNT_AHEAD, UNNAMED
from envhealth.conf import conf
from envhealth.core.state import worst
from envhealth.infra.db import run_query
from envhealth.infra.errors import describe
from envhealth.markers import wording
from envhealth.models import Notification
from envhealth.store import status
from envhealth.store.status import Status, blindness_warnings

logger = logging.getLogger("envhealth")


@dataclass
class Overview:
    """One instance's status.

    `ticks_unknown` is set if its latest ticks cannot be seen from here.
    """

    instance: str
    status: Status
    ticks_unknown: bool = False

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
        if status.refusal or (not status.kind and status.errors):
            return "unreadable"
        if status.checked_at is None:
            return "never"
        if status.stale:
            return "unknown" if self.ticks_unknown else "stale"
        if status.conditions:
            return "trouble"
        return "doubt" if self.problems or status.state.unstable else "well"

    @property
    def tone(self) -> str:
        level = worst(found.level for found in self.status.conditions.values())
        return "well" if self.verdict == "well" else worst([level, "warning"])

    @cached_property
    def conditions(self) -> list[dict[str, Any]]:
        return [
            {
                "level": display.badge(row.level),
                "label": row.marker.label,
                "value": display.value(row.value),
                "reading": gettext("last known value") if row.last_known else row.reading,
                "cause": row.cause,
                "since": row.since is not None and display.when(row.since),
            }
            for row in self.status.conditions.values()
        ]

    @cached_property
    def problems(self) -> list[str]:
        """The problems, except those that only repeat the cause of a condition."""
        is_own = self.instance == conf.instance
        problems = status.all_problems(self.status) if is_own else self.status.problems
        causes = [found.cause for found in self.status.conditions.values() if found.cause]
        return [text for text in problems if not text.endswith(tuple(causes))]

    @property
    def last_tick(self) -> str:
        return display.when(self.status.checked_at)

    @property
    def silence(self) -> str:
        active = self.status.silence
        return wording.silence(active, self.status.registry) if active else ""

    @property
    def unstable(self) -> list[str]:
        return [self.status.registry.label(key) for key in self.status.state.unstable]

    @cached_property
    def held(self) -> str:
        changes = self.status.held.changes
        return display.change_table(changes, self.status.registry) if changes else ""

    @property
    def markers(self) -> str:
        return display.marker_table(self.status) if self.status.state.markers else ""

    @cached_property
    def blindness(self) -> list[str]:
        return blindness_warnings(self.status.state)

    @cached_property
    def unread(self) -> int | None:
        """The person's unread notices, up to a limit. None while the inbox cannot be read."""
        if self.status.database_unreachable:
            return None
        rows = Notification.objects.own().filter(recipient_kind="user", read_at=None)
        try:
            return run_query(rows.values("pk")[:COUNT_AHEAD].count)
        except Error as error:
            logger.warning("Cannot count the unread notices: %s", describe(error))
            return None
