"""The per-turn block: what is wrong now, what the frozen prompt gets wrong, and unread notices."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.utils import translation

from envhealth.agent import folding, snapshots
from envhealth.agent.messages import attach, checked, inject
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import Conversation, Facts
from envhealth.conf import conf
from envhealth.inbox import unread
from envhealth.inbox.unread import Unread
from envhealth.infra import clock
from envhealth.infra.db import attempt
from envhealth.models import Notification
from envhealth.prompts import present
from envhealth.store import status
from envhealth.store.status import Status

MAX_NOTICES = 20
MAX_CHARACTERS = 4000


@dataclass(frozen=True)
class NotificationContext:
    text: str = ""
    ids: list[int] = field(default_factory=list)

    def attach(self, messages: Iterable[Any]) -> list[Any]:
        """A new list, with the text joined to the last message from the user or a tool."""
        return attach(checked(messages), self.text)


def notification_context(conversation: Conversation = None) -> NotificationContext:
    """What the agent should know on this turn. Nothing is marked as read."""
    return build(snapshots.key_of(conversation), status.read(or_history=True))


def inject_notifications(messages: Iterable[Any]) -> list[Any]:
    """A new list with the context before the last user message, in place of any earlier one."""
    return inject(checked(messages), notification_context().text)


def build(key: str, known: Status) -> NotificationContext:
    inbox, frozen = _read(key, known)
    changed = present.differences(known, frozen) if frozen else {}
    if inbox and not (inbox.notices or changed or present.has_news(known)):
        return NotificationContext()

    notices = folding.sort(inbox.notices if inbox else [], known)
    changed = {key: value for key, value in changed.items() if key not in notices.outdated}
    with translation.override(conf.language):
        variables = present.variables(known, changed) | {"inbox_away": inbox is None}
        total = inbox.total if inbox else 0
        return _fitted(variables, notices, total, known, skip={*changed, *notices.outdated})


def _read(key: str, known: Status) -> tuple[Unread | None, Facts | None]:
    """A frozen prompt that cannot be read has empty facts, so that every marker differs."""

    def fetch() -> Unread:
        # Most turns of a conversation find nothing unread.
        return unread.fetch() if not key or unread.exists() else Unread()

    inbox = None if known.database_away else attempt("read the inbox", fetch, None)
    if not key:
        return inbox, None
    if inbox is None:
        return None, Facts()
    return inbox, attempt("read a frozen prompt", lambda: snapshots.facts(key), Facts())


def _fitted(
    variables: dict[str, Any], notices: folding.Sorted, total: int, known: Status, skip: set[str]
) -> NotificationContext:
    """Render with as many of the standing notices as fit."""
    shown, folded = notices.standing[:MAX_NOTICES], notices.folded
    entries = [_entry(notice) for notice in shown]
    while True:
        covered = [*shown[: len(entries)], *folded]
        values = folding.corrections(shown[: len(entries)], folded, known)
        values = {key: value for key, value in values.items() if key not in skip}
        variables |= {
            "notices": entries,
            "folded": _fold(folded, notices.endings),
            "more": min(total, unread.MAX_COUNTED) - len(covered),
            "more_is_capped": total > unread.MAX_COUNTED,
            "present": present.listing(known, values, 500),
        }
        text = render("context", variables)
        if folded and variables["folded"]["ids"] not in text:
            # The host's template has no line for them, and unseen notices must not be marked.
            unfolded = folding.Sorted([*notices.standing, *folded])
            return _fitted(variables, unfolded, total, known, skip)
        if len(text) <= MAX_CHARACTERS or not entries:
            return NotificationContext(text, [notice.pk for notice in covered])
        excess = len(text) - MAX_CHARACTERS
        while entries and excess > 0:
            excess -= sum(len(str(value)) for value in entries.pop().values())


def _entry(notice: Notification) -> dict[str, Any]:
    severity = as_data(notice.severity, 16)
    return {
        "id": notice.pk,
        "severity": severity,
        "severity_label": present.severity_label(severity),
        "at": clock.stamp(notice.created_at),
        "title": as_data(notice.title, 200),
        "body": "" if folding.gives_a_range(notice) else as_data(notice.body, 1000),
    }


def _fold(folded: list[Notification], endings: list[Notification]) -> dict[str, Any] | None:
    if not folded:
        return None
    ids = ", ".join(f"{notice.pk}" for notice in folded[:MAX_NOTICES])
    return {
        "count": len(folded),
        "ids": f"(ids: {ids}{', …' if len(folded) > MAX_NOTICES else ''})",
        "endings": "; ".join(present.within(220, (as_data(n.title, 200) for n in endings))),
    }
