"""The context of a turn: current conditions, changes since the prompt, and unread notices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.utils import translation
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.agent import folding, snapshots
from envhealth.agent.messages import attach, checked, inject
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import ConversationKey, Facts
from envhealth.conf import conf
from envhealth.core.state import Change, undelivered
from envhealth.infra import clock
from envhealth.infra.db import optional_query
from envhealth.markers import wording
from envhealth.models import Notification
from envhealth.store.inbox import MAX_COUNTED, Unread, fetch_unread, has_unread
from envhealth.store.status import ConditionRow, Status, read_status

MAX_NOTICES = 20
MAX_CHARACTERS = 4000


@dataclass(frozen=True)
class NotificationContext:
    text: str = ""
    ids: list[int] = field(default_factory=list)

    def attach(self, messages: Iterable[Any]) -> list[Any]:
        """A new list, with the text joined to the last message from the user or a tool."""
        return attach(checked(messages), self.text)


def notification_context(conversation: ConversationKey = None) -> NotificationContext:
    """What the agent should know on this turn. Nothing is marked as read."""
    return build(snapshots.key_of(conversation), read_status(or_history=True))


def inject_notifications(messages: Iterable[Any]) -> list[Any]:
    """A new list with the context before the last user message, in place of any earlier one."""
    return inject(checked(messages), notification_context().text)


def build(key: str, status: Status) -> NotificationContext:
    inbox, frozen = _read(key, status)
    changed = _differences(status, frozen) if frozen else {}
    if inbox and not (inbox.notices or changed or _has_news(status)):
        return NotificationContext()

    notices = folding.sort(inbox.notices if inbox else [], status)
    changed = {key: value for key, value in changed.items() if key not in notices.outdated}
    with translation.override(conf.language):
        variables = _status_variables(status, changed) | {"inbox_away": inbox is None}
        total = inbox.total if inbox else 0
        return _fitted(variables, notices, total, status, skip={*changed, *notices.outdated})


def _read(key: str, status: Status) -> tuple[Unread | None, Facts | None]:
    """The unread notices, and the values in the frozen prompt.

    If the prompt cannot be read its values are empty, so that every marker counts as changed.
    """

    def fetch() -> Unread:
        # Most turns have nothing unread, so try the cheap query first.
        return fetch_unread() if not key or has_unread() else Unread()

    inbox = None if status.database_unreachable else optional_query("read the inbox", fetch, None)
    if not key:
        return inbox, None
    if inbox is None:
        return None, Facts()
    return inbox, optional_query("read a frozen prompt", lambda: snapshots.facts(key), Facts())


def _fitted(
    variables: dict[str, Any],
    notices: folding.SortedNotices,
    total: int,
    status: Status,
    skip: set[str],
) -> NotificationContext:
    """Render the context with as many of the unfolded notices as fit."""
    shown, folded = notices.shown_in_full[:MAX_NOTICES], notices.folded
    entries = [_entry(notice) for notice in shown]
    while True:
        covered = [*shown[: len(entries)], *folded]
        values = folding.corrections(shown[: len(entries)], folded, status)
        values = {key: value for key, value in values.items() if key not in skip}
        variables |= {
            "notices": entries,
            "folded": _fold(folded, notices.endings),
            "more": min(total, MAX_COUNTED) - len(covered),
            "more_is_capped": total > MAX_COUNTED,
            "present": _listing(status, values, 500),
        }
        text = render("context", variables)
        if folded and variables["folded"]["ids"] not in text:
            # The host's template omits folded notices. Unfold them, so that none is marked unseen.
            unfolded = folding.SortedNotices([*notices.shown_in_full, *folded])
            return _fitted(variables, unfolded, total, status, skip)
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
        "severity_label": _severity_label(severity),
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
        "endings": "; ".join(_within(220, (as_data(n.title, 200) for n in endings))),
    }


def _differences(status: Status, frozen: Facts) -> dict[str, object]:
    """The markers whose value differs from the frozen prompt's. None is one that was removed."""
    markers = status.state.markers
    differing: dict[str, object] = {
        key: value
        for key, value in markers.items()
        if frozen.values.get(key) != str(value)
        and not (key in frozen.ranges and status.holds(key, frozen.ranges[key], value))
    }
    return differing | {key: None for key in frozen.values if markers and key not in markers}


def _has_news(status: Status) -> bool:
    state = status.state
    return bool(
        status.conditions or status.stale or status.silence or state.unstable or undelivered(state)
    )


def _status_variables(status: Status, changed: Mapping[str, object]) -> dict[str, Any]:
    """The template's variables about the status. Their limits add up to under MAX_CHARACTERS."""
    state = status.state
    stale = status.checked_at if status.stale else None
    return {
        "stale_since": stale and clock.stamp(stale),
        "stale_for": stale and clock.duration(clock.now() - stale),
        "conditions": _within(900, map(_condition_line, status.conditions.values())),
        "changed": _listing(status, changed, 1000),
        "silence": status.silence
        and as_data(wording.silence(status.silence, status.registry), 300),
        "held": as_data(wording.body(_held_changes(status), status.registry), 600),
        "unstable": _listing(status, {key: state.markers[key] for key in state.unstable}, 300),
    }


def _listing(status: Status, values: Mapping[str, object], limit: int) -> str:
    pairs = (
        f"{as_data(status.registry.label(key), 60)} = "
        + as_data(_("no longer measured") if value is None else value, 100)
        for key, value in values.items()
    )
    return "; ".join(_within(limit, pairs))


def _within(limit: int, items: Iterable[str]) -> list[str]:
    """As many whole items as fit in `limit` characters, and then a count of the others."""
    listed = list(items)
    kept: list[str] = []
    for item in listed:
        if (limit := limit - len(item) - 3) < 0:
            return [*kept, _("and %(count)d more") % {"count": len(listed) - len(kept)}]
        kept.append(item)
    return kept


def _severity_label(severity: str) -> str:
    return str(dict(Notification.Severity.choices).get(severity, severity)).lower()


def _held_changes(status: Status) -> list[Change]:
    """The held changes, without the causes that the conditions already give."""
    return [
        replace(change, steps=tuple(replace(step, cause="") for step in change.steps))
        if change.key in status.conditions
        else change
        for change in undelivered(status.state)
    ]


def _condition_line(row: ConditionRow) -> str:
    return f"{_severity_label(row.level)}, {as_data(row.text, 300)}"
