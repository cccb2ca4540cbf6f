"""The per-turn block: what is wrong now, what the frozen prompt gets wrong, and unread notices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.utils import translation
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.agent import folding, snapshots
from envhealth.agent.messages import attach, checked, inject
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import Conversation, Facts
from envhealth.conf import conf
from envhealth.core.state import Change, undelivered
from envhealth.infra import clock
from envhealth.infra.db import attempt
from envhealth.markers import wording
from envhealth.models import Notification
from envhealth.store.inbox import MAX_COUNTED, Unread, fetch_unread, has_unread
from envhealth.store.status import Status, read_status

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
    return build(snapshots.key_of(conversation), read_status(or_history=True))


def inject_notifications(messages: Iterable[Any]) -> list[Any]:
    """A new list with the context before the last user message, in place of any earlier one."""
    return inject(checked(messages), notification_context().text)


def build(key: str, known: Status) -> NotificationContext:
    inbox, frozen = _read(key, known)
    changed = _differences(known, frozen) if frozen else {}
    if inbox and not (inbox.notices or changed or _has_news(known)):
        return NotificationContext()

    notices = folding.sort(inbox.notices if inbox else [], known)
    changed = {key: value for key, value in changed.items() if key not in notices.outdated}
    with translation.override(conf.language):
        variables = _status_variables(known, changed) | {"inbox_away": inbox is None}
        total = inbox.total if inbox else 0
        return _fitted(variables, notices, total, known, skip={*changed, *notices.outdated})


def _read(key: str, known: Status) -> tuple[Unread | None, Facts | None]:
    """A frozen prompt that cannot be read has empty facts, so that every marker differs."""

    def fetch() -> Unread:
        # Most turns of a conversation find nothing unread.
        return fetch_unread() if not key or has_unread() else Unread()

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
            "more": min(total, MAX_COUNTED) - len(covered),
            "more_is_capped": total > MAX_COUNTED,
            "present": _listing(known, values, 500),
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


def _differences(known: Status, frozen: Facts) -> dict[str, object]:
    """The markers that a frozen prompt no longer gives truly. None stands for one that is gone."""
    markers = known.state.markers
    differing: dict[str, object] = {
        key: value
        for key, value in markers.items()
        if frozen.values.get(key) != str(value)
        and not (key in frozen.ranges and known.holds(key, frozen.ranges[key], value))
    }
    return differing | {key: None for key in frozen.values if markers and key not in markers}


def _has_news(known: Status) -> bool:
    state = known.state
    return bool(
        known.conditions or known.stale or known.silence or state.unstable or undelivered(state)
    )


def _status_variables(known: Status, changed: Mapping[str, object]) -> dict[str, Any]:
    """For the template. The limits leave these, all at once, short of the context's own."""
    state = known.state
    stale = known.checked_at if known.stale else None
    return {
        "stale_since": stale and clock.stamp(stale),
        "stale_for": stale and clock.duration(clock.now() - stale),
        "conditions": _within(900, (_condition_line(known, key) for key in known.conditions)),
        "changed": _listing(known, changed, 1000),
        "silence": known.silence and as_data(wording.silence(known.silence, known.registry), 300),
        "held": as_data(wording.body(_held_changes(known), known.registry), 600),
        "unstable": _listing(known, {key: state.markers[key] for key in state.unstable}, 300),
    }


def _listing(known: Status, values: Mapping[str, object], limit: int) -> str:
    pairs = (
        f"{as_data(known.registry.label(key), 60)} = "
        + as_data(_("no longer measured") if value is None else value, 100)
        for key, value in values.items()
    )
    return "; ".join(_within(limit, pairs))


def _within(limit: int, items: Iterable[str]) -> list[str]:
    """The items that fit whole, and then a count of the others."""
    listed = list(items)
    kept: list[str] = []
    for item in listed:
        if (limit := limit - len(item) - 3) < 0:
            return [*kept, _("and %(count)d more") % {"count": len(listed) - len(kept)}]
        kept.append(item)
    return kept


def _severity_label(severity: str) -> str:
    return str(dict(Notification.Severity.choices).get(severity, severity)).lower()


def _held_changes(known: Status) -> list[Change]:
    """Without the causes that the conditions give already."""
    return [
        replace(change, steps=tuple(replace(step, cause="") for step in change.steps))
        if change.key in known.conditions
        else change
        for change in undelivered(known.state)
    ]


def _condition_line(known: Status, key: str) -> str:
    found = known.conditions[key]
    words = wording.condition(known.registry[key], found, known.state.track(key).reading)
    return f"{_severity_label(found.level)}, {as_data(words, 300)}"
