"""Which unread notices still stand, and which are history."""

from dataclasses import dataclass, field
from typing import Any

from envhealth.core.state import SEVERITIES, Value
from envhealth.models import Notification
from envhealth.store import payload
from envhealth.store.status import Status


@dataclass
class Sorted:
    standing: list[Notification] = field(default_factory=list)  # the most severe first
    folded: list[Notification] = field(default_factory=list)  # the newest first
    endings: list[Notification] = field(default_factory=list)  # folded, and the end of a trouble
    # Markers of which a notice knows a later value than the stored baseline does.
    outdated: set[str] = field(default_factory=set)


def sort(notices: list[Notification], known: Status) -> Sorted:
    """`notices` are oldest first."""
    result, weights = Sorted(), {}
    later: set[str] = set()
    for notice in reversed(notices):
        changes = _changes(notice)
        latest = [change for change in changes if change["key"] not in later]
        later.update(change["key"] for change in changes)

        if not changes or _is_ahead(notice, known):
            weights[notice] = _rank(notice.severity)
            result.outdated.update(c["key"] for c in latest if not _is_true(c, known))
            continue
        true = [change for change in latest if _is_true(change, known)]
        if standing := [change for change in true if not _is_over(change, known)]:
            weights[notice] = max(_weight(change, known) for change in standing)
        else:
            result.folded.append(notice)
            result.endings += [notice] if true else []
    result.standing = sorted(weights, key=lambda notice: -weights[notice])
    return result


def corrections(
    shown: list[Notification], folded: list[Notification], known: Status
) -> dict[str, Value]:
    """The present value of each marker that these notices speak of, unless those shown give it."""
    markers = known.state.markers
    told: dict[str, list[object]] = {c["key"]: [] for n in folded for c in _changes(n)}
    for notice in shown:
        for change in _changes(notice):
            told.setdefault(change["key"], []).append(change["after"])
    return {key: markers[key] for key in told if key in markers and told[key] != [markers[key]]}


def gives_a_range(notice: Notification) -> bool:
    """Whether that is all it does, so that its title says everything."""
    steps = [step for change in _changes(notice) for step in payload.steps_in(change)]
    return [step.kind for step in steps] == ["range"]


def _changes(notice: Notification) -> list[dict[str, Any]]:
    return payload.changes_in(notice.payload) if notice.source_kind == "system" else []


def _is_ahead(notice: Notification, known: Status) -> bool:
    """A tick that cannot save the baseline still delivers, so a notice may be the newer word."""
    return known.checked_at is None or int(notice.created_at.timestamp()) > known.checked_at


def _is_true(change: dict[str, Any], known: Status) -> bool:
    key, state = change["key"], known.state
    if change.get("unstable") and key in state.unstable:
        return True
    if key in known.ranges and change.get("range") == list(known.ranges[key]):
        return known.holds(key, known.ranges[key], state.markers[key])
    return key in state.markers and change["after"] in (state.markers[key], state.known(key))


def _is_over(change: dict[str, Any], known: Status) -> bool:
    """Whether it tells of a trouble together with its end."""
    steps = payload.steps_in(change)
    if not steps or change["key"] in known.conditions or change.get("unstable"):
        return False
    last = steps[-1]
    return last.lasted is not None or last.severity == "info" != change.get("severity")


def _weight(change: dict[str, Any], known: Status) -> int:
    """By how things are now, which an earlier step of the change does not show."""
    steps, condition = payload.steps_in(change), known.conditions.get(change["key"])
    severity = steps[-1].severity if steps else change.get("severity")
    return max(_rank(severity), _rank(condition and condition.level))


def _rank(severity: object) -> int:
    return next((n for n, name in enumerate(SEVERITIES) if name == severity), 0)
