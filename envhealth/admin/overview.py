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
from envhealth.infra.db import retrying
from envhealth.infra.errors import describe
from envhealth.markers import wording
from envhealth.models import Notification
from envhealth.store import status
from envhealth.store.status import Status, blindness_warnings

logger = logging.getLogger("envhealth")


@dataclass
class Overview:
    """`ticks_unknown` is for another instance whose latest ticks are not to be seen from here."""

    instance: str
    known: Status
    ticks_unknown: bool = False

    @property
    def name(self) -> str:
        return display.instance(self.instance)

    @property
    def filter(self) -> str:
        return self.instance or UNNAMED

    @property
    def verdict(self) -> str:
        """Why nothing can be said, or else how bad the worst thing is."""
        known = self.known
        if known.refusal or (not known.kind and known.errors):
            return "unreadable"
        if known.checked_at is None:
            return "never"
        if known.stale:
            return "unknown" if self.ticks_unknown else "stale"
        if known.conditions:
            return "trouble"
        return "doubt" if self.problems or known.state.unstable else "well"

    @property
    def tone(self) -> str:
        level = worst(found.level for found in self.known.conditions.values())
        return "well" if self.verdict == "well" else worst([level, "warning"])

    @cached_property
    def conditions(self) -> list[dict[str, Any]]:
        state, registry = self.known.state, self.known.registry
        return [
            {
                "level": display.badge(found.level),
                "label": registry.label(key),
                "value": display.value(found.value),
                "reading": gettext("last known value")
                if found.last_known
                else wording.reading(registry[key], state.track(key).reading),
                "cause": found.cause,
                "since": found.since is not None and display.when(found.since),
            }
            for key, found in self.known.conditions.items()
        ]

    @cached_property
    def problems(self) -> list[str]:
        """Less those that only repeat the cause of a condition."""
        is_own = self.instance == conf.instance
        problems = status.all_problems(self.known) if is_own else self.known.problems
        causes = [found.cause for found in self.known.conditions.values() if found.cause]
        return [text for text in problems if not text.endswith(tuple(causes))]

    @property
    def last_tick(self) -> str:
        return display.when(self.known.checked_at)

    @property
    def silence(self) -> str:
        active = self.known.silence
        return wording.silence(active, self.known.registry) if active else ""

    @property
    def unstable(self) -> list[str]:
        return [self.known.registry.label(key) for key in self.known.state.unstable]

    @cached_property
    def held(self) -> str:
        return display.change_table(held, self.known.registry) if (held := self.known.held) else ""

    @property
    def markers(self) -> str:
        return display.marker_table(self.known) if self.known.state.markers else ""

    @cached_property
    def blindness(self) -> list[str]:
        return blindness_warnings(self.known.state)

    @cached_property
    def unread(self) -> int | None:
        """The person's unread notices, up to a limit. None while the inbox cannot be read."""
        if self.known.database_away:
            return None
        rows = Notification.objects.own().filter(recipient_kind="user", read_at=None)
        try:
            return retrying(rows.values("pk")[:COUNT_AHEAD].count)
        except Error as error:
            logger.warning("Cannot count the unread notices: %s", describe(error))
            return None
