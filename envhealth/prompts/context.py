"""The per-turn block: unread notices, and what the inbox cannot say for itself."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import Error
from django.utils import translation

from envhealth import clock
from envhealth.baseline import status
from envhealth.baseline.status import Status
from envhealth.conf import conf
from envhealth.core.changes import untold
from envhealth.core.text import shorten
from envhealth.errors import describe
from envhealth.inbox import payload, wording
from envhealth.markers.registry import Registry
from envhealth.models import Notification
from envhealth.prompts import chat
from envhealth.prompts.render import as_data, render
from envhealth.servers.database import retrying

MAX_NOTICES = 20
MAX_CHARACTERS = 4000
MAX_COUNTED = 10_000

logger = logging.getLogger("envhealth")


@dataclass(frozen=True)
class NotificationContext:
    text: str = ""
    ids: list[int] = field(default_factory=list)

    def attach(self, messages: Iterable[Any]) -> list[Any]:
        """A new list, with the text joined to the last message from the user or a tool."""
        return chat.attach(chat.checked(messages), self.text)


def notification_context() -> NotificationContext:
    """The agent's unread notices, most severe first. Nothing is marked as read."""
    known = status.read()
    unread = None if known.is_away("postgres") else _unread()
    notices, total = unread or ([], 0)
    held = untold(known.state)
    if not (notices or unread is None or known.stale or held or known.state.unstable):
        return NotificationContext()

    with translation.override(conf.language):
        registry = Registry()
        context = _conditions(known, registry) | {"inbox_away": unread is None}
        entries = _fitting(notices)
        while True:
            shown = notices[: len(entries)]
            context |= {
                "notices": entries,
                "more": min(total, MAX_COUNTED) - len(entries),
                "more_is_capped": total > MAX_COUNTED,
                "present": _listing(_present_values(shown, known), registry),
            }
            text = render("context", context)
            if len(text) <= MAX_CHARACTERS or not entries:
                return NotificationContext(text, [notice.pk for notice in shown])
            entries.pop()


def inject_notifications(messages: Iterable[Any]) -> list[Any]:
    """A new list with the context before the last user message, in place of any earlier one."""
    return chat.inject(chat.checked(messages), notification_context().text)


def _unread() -> tuple[list[Notification], int] | None:
    unread = Notification.objects.own().filter(recipient_kind="agent", read_at=None)
    unread = unread.order_by("-severity_rank", "-id")

    def query() -> tuple[list[Notification], int]:
        notices = list(unread[:MAX_NOTICES])
        if len(notices) < MAX_NOTICES:
            return notices, len(notices)
        return notices, max(len(notices), unread.values("id")[: MAX_COUNTED + 1].count())

    try:
        return retrying(query)
    except Error as error:
        logger.warning("Cannot read the inbox: %s", describe(error))
        return None


def _fitting(notices: list[Notification]) -> list[dict[str, Any]]:
    """Entries for as many notices as might fit; rendering decides."""
    entries: list[dict[str, Any]] = []
    room = MAX_CHARACTERS
    for notice in notices:
        title, body = as_data(notice.title, 200), as_data(notice.body, 1000)
        room -= len(title) + len(body) + 40
        if room < 0:
            break
        entries.append(
            {
                "id": notice.pk,
                "severity": as_data(notice.severity, 16),
                "at": clock.stamp(notice.created_at),
                "title": title,
                "body": body,
            }
        )
    return entries


def _conditions(known: Status, registry: Registry) -> dict[str, Any]:
    state = known.state
    stale = known.checked_at if known.stale else None
    return {
        "stale_since": stale and clock.stamp(stale),
        "stale_for": stale and clock.duration(clock.now() - stale),
        "held": as_data(wording.body(untold(state), registry), 800),
        "unstable": _listing({key: state.markers[key] for key in state.unstable}, registry),
    }


def _present_values(notices: list[Notification], known: Status) -> dict[str, object]:
    """For the markers that the notices speak of: the baseline's word, else the newest notice's."""
    values: dict[str, object] = {}
    for notice in sorted(notices, key=lambda notice: notice.pk):
        for change in payload.changes_in(notice.payload):
            values[change["key"]] = known.state.markers.get(change["key"], change["after"])
    return values


def _listing(values: Mapping[str, object], registry: Registry) -> str:
    pairs = (f"{registry.label(key)} = {shorten(str(value), 80)}" for key, value in values.items())
    return as_data("; ".join(pairs), 600)
