"""The context of a turn: current conditions, changes since the prompt, and unread notices."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from itertools import starmap
from typing import Any

from django.utils import translation
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.agent import folding, history, snapshots
from envhealth.agent import public as public_text
from envhealth.agent.block import NotificationContext, drifting
from envhealth.agent.render import as_data, as_many_as_fit, level_label, render
from envhealth.agent.sections import BASELINE, PUBLIC_BASELINE
from envhealth.agent.snapshots import ConversationKey, Facts
from envhealth.conf import conf
from envhealth.core.silences import Silence
from envhealth.core.state import UNKNOWN, Change, undelivered
from envhealth.infra import clock, validate
from envhealth.infra.db import optional_query
from envhealth.markers import builtin, wording
from envhealth.models import Notification
from envhealth.store.inbox import MAX_COUNTED, Unread, fetch_unread
from envhealth.store.status import ConditionRow, Status, read_status, with_restarts

MAX_NOTICES = 20
MAX_CHARACTERS = 4000


def notification_context(
    conversation: ConversationKey = None, *, public: bool = False
) -> NotificationContext:
    """What the agent should know on this turn. Nothing is marked as read.

    `public` gives text that is safe in a stranger's conversation, and no notices.
    """
    builder = _build_public if validate.flag("public", public) else build
    return builder(snapshots.key_of(conversation), with_restarts(read_status(or_database=True)))


def build(key: str, status: Status) -> NotificationContext:
    inbox, frozen = _read(key, status)
    changed = _differences(status, frozen) if frozen else {}
    ended = history.ended_since(frozen, status)
    if inbox and not (inbox.notices or changed or ended or _has_news(status)):
        return NotificationContext.of("", has_baseline=bool(status.state.markers))

    notices = folding.sort(inbox or Unread(), status)
    changed = {key: value for key, value in changed.items() if key not in notices.outdated}
    with translation.override(conf.language):
        variables = _status_variables(status, changed) | {
            "has_wrong_setting": status.has_wrong_setting,
            "inbox_away": inbox is None,
            "ended": history.for_context(ended, status),
        }
        total = inbox.total if inbox else 0
        return _fitted(variables, notices, total, status, skip={*changed, *notices.outdated})


def _build_public(key: str, status: Status) -> NotificationContext:
    frozen = None
    if key and not status.database_unreachable:
        read = partial(snapshots.facts, key, PUBLIC_BASELINE)
        frozen, _unread = optional_query("read a frozen prompt", read, (None, False))
    with translation.override(conf.language):
        text = public_text.context(status, frozen)
    return NotificationContext.of(text, has_baseline=bool(status.state.markers))


def _read(key: str, status: Status) -> tuple[Unread | None, Facts | None]:
    """The unread notices, and the values in the frozen prompt.

    If the prompt cannot be read its values are empty, so that every marker counts as changed.
    """

    def read() -> tuple[Unread, Facts | None]:
        frozen, has_unread = snapshots.facts(key, BASELINE) if key else (None, True)
        return fetch_unread(status.last_notice_ref) if has_unread else Unread(), frozen

    found = None if status.database_unreachable else optional_query("read the inbox", read, None)
    return found or (None, Facts() if key else None)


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
        if len(text) <= MAX_CHARACTERS or not entries:
            return NotificationContext.of(text, [notice.pk for notice in covered])
        excess = len(text) - MAX_CHARACTERS
        while entries and excess > 0:
            excess -= sum(len(str(value)) for value in entries.pop().values())


def _entry(notice: Notification) -> dict[str, Any]:
    severity = as_data(notice.severity, 16)
    return {
        "id": notice.pk,
        "severity": severity,
        "severity_label": level_label(severity),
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
        "endings": "; ".join(as_many_as_fit(220, (as_data(n.title, 200) for n in endings))),
    }


def _differences(status: Status, frozen: Facts) -> dict[str, object]:
    """The markers whose value differs from the frozen prompt's. None is one that was removed."""
    markers = status.state.markers
    differing: dict[str, object] = {
        key: value
        for key, value in markers.items()
        if frozen.values.get(key) not in (str(value), _between_readings(status, key))
        and not (key in frozen.ranges and status.holds(key, frozen.ranges[key], value))
    }
    return differing | {key: None for key in frozen.values if markers and key not in markers}


def _between_readings(status: Status, key: str) -> str:
    """The last known value of a host's marker whose probe returns None, which is no news."""
    state = status.state
    is_gap = state.markers[key] == UNKNOWN and state.marker_state(key).failing_since is None
    return str(
        state.known(key) if is_gap and not status.registry[key].is_builtin else state.markers[key]
    )


def _has_news(status: Status) -> bool:
    state = status.state
    gaps = status.stale or status.silences or state.unstable or undelivered(state)
    return bool(status.conditions or status.restarted or gaps)


def _status_variables(status: Status, changed: Mapping[str, object]) -> dict[str, Any]:
    """The template's variables about the status. Their limits add up to under MAX_CHARACTERS."""
    state = status.state
    stale = status.checked_at if status.stale else None
    return {
        "stale_since": stale and clock.stamp(stale),
        "stale_for": stale and drifting(clock.duration(clock.now() - stale)),
        "restarts": as_many_as_fit(200, (_restart_line(status, key) for key in status.restarted)),
        "conditions": as_many_as_fit(700, map(_condition_line, status.conditions.values())),
        "changed": _listing(status, changed, 700),
        "silence": _(". ").join(
            as_many_as_fit(400, (_silence_line(status, s) for s in status.silences))
        ),
        "held": as_data(wording.body(_held_changes(status), status.registry), 400),
        "unstable": _listing(status, {key: state.markers[key] for key in state.unstable}, 200),
    }


def _listing(status: Status, values: Mapping[str, object], limit: int) -> str:
    def pair(key: str, value: object) -> str:
        shown = _("no longer measured") if value is None else value
        sentence = as_data(wording.sentence(status.registry[key], value), 100)
        return sentence or f"{as_data(status.registry.label(key), 60)} = {as_data(shown, 100)}"

    return "; ".join(as_many_as_fit(limit, starmap(pair, values.items())))


def _held_changes(status: Status) -> list[Change]:
    """The held changes, without the causes that the conditions already give."""
    return [
        replace(change, steps=tuple(replace(step, cause="") for step in change.steps))
        if change.key in status.conditions
        else change
        for change in undelivered(status.state)
    ]


def _condition_line(row: ConditionRow) -> str:
    notes = [drifting(as_data(row.detail, 200)), *row.qualifiers]
    return f"{level_label(row.level)}, {wording.annotated(as_data(row.headline, 160), notes)}"


def _silence_line(status: Status, silence: Silence) -> str:
    return as_data(wording.silence(silence, status.registry), 300)


def _restart_line(status: Status, key: str) -> str:
    started = datetime.fromisoformat(str(status.state.markers[key]))
    return _("%(name)s has restarted, at %(time)s.") % {
        "name": builtin.process_name(key) or _("The habitat"),
        "time": clock.stamp(started),
    }
