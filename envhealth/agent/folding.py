"""Sorting unread notices into those shown in full, and outdated ones folded into one line."""

from dataclasses import dataclass, field

from envhealth.core.fields import Value
from envhealth.core.state import SEVERITIES
from envhealth.models import Notification
from envhealth.store import payload
from envhealth.store.inbox import Unread
from envhealth.store.payload import ChangeEntry
from envhealth.store.status import Status


@dataclass
class SortedNotices:
    shown_in_full: list[Notification] = field(default_factory=list)  # the most severe first
    folded: list[Notification] = field(default_factory=list)  # the newest first
    # The folded notices that report a recovery.
    endings: list[Notification] = field(default_factory=list)
    # Markers for which a notice has a newer value than the stored baseline.
    outdated: set[str] = field(default_factory=set)


def sort(inbox: Unread, status: Status) -> SortedNotices:
    result, weights = SortedNotices(), {}
    later: set[str] = set()
    for notice in reversed(inbox.notices):
        changes = _changes(notice)
        latest = [change for change in changes if change.key not in later]
        later.update(change.key for change in changes)

        # A notice is ahead of the baseline if its tick delivered it, but could not save.
        is_ahead = inbox.last_known_id is not None and notice.pk > inbox.last_known_id
        if not changes or is_ahead:
            weights[notice] = _rank(notice.severity)
            result.outdated.update(c.key for c in latest if not _is_current(c, status))
            continue
        current = [change for change in latest if _is_current(change, status)]
        if ongoing := [change for change in current if not _is_over(change, status)]:
            weights[notice] = max(_weight(change, status) for change in ongoing)
        else:
            result.folded.append(notice)
            result.endings += [notice] if current else []
    result.shown_in_full = sorted(weights, key=lambda notice: -weights[notice])
    return result


def corrections(
    shown: list[Notification], folded: list[Notification], status: Status
) -> dict[str, Value]:
    """The current values of the markers in these notices, where the shown ones do not give them."""
    markers = status.state.markers
    notified: dict[str, list[object]] = {c.key: [] for n in folded for c in _changes(n)}
    for notice in shown:
        for change in _changes(notice):
            notified.setdefault(change.key, []).append(change.after)
    return {
        key: markers[key] for key in notified if key in markers and notified[key] != [markers[key]]
    }


def gives_a_range(notice: Notification) -> bool:
    """Whether the notice only announces a range. Its title then says everything."""
    steps = [step for change in _changes(notice) for step in change.steps]
    return [step.reason for step in steps] == ["range"]


def _changes(notice: Notification) -> tuple[ChangeEntry, ...]:
    return payload.parse(notice.payload).changes if notice.source_kind == "system" else ()


def _is_current(change: ChangeEntry, status: Status) -> bool:
    key, state = change.key, status.state
    if change.unstable and key in state.unstable:
        return True
    if key in status.ranges and change.range == status.ranges[key]:
        return status.holds(key, status.ranges[key], state.markers[key])
    return key in state.markers and change.after in (state.markers[key], state.known(key))


def _is_over(change: ChangeEntry, status: Status) -> bool:
    """Whether the change belongs to an incident that has ended."""
    return change.key not in status.state.open_incidents and any(
        incident.key == change.key and incident.started_at <= step.at <= (incident.ended_at or 0)
        for incident in status.state.incidents
        for step in change.steps
    )


def _weight(change: ChangeEntry, status: Status) -> int:
    """How severe the change is now, by its last step and the marker's condition."""
    steps, condition = change.steps, status.conditions.get(change.key)
    severity = steps[-1].severity if steps else change.severity
    return max(_rank(severity), _rank(condition and condition.level))


def _rank(severity: object) -> int:
    return next((n for n, name in enumerate(SEVERITIES) if name == severity), 0)
