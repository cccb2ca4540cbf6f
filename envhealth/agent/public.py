"""Text that is safe in a stranger's conversation: what is or was wrong, by label and time.

No value, cause or notice is passed to these templates, so an override cannot leak one.
"""

from typing import Any

from django.utils.translation import gettext as _

from envhealth.agent.render import as_data, level_label, render, within
from envhealth.agent.snapshots import Facts
from envhealth.infra import clock
from envhealth.markers import wording
from envhealth.store.status import ConditionRow, Status


def baseline(status: Status) -> tuple[str, Facts | None]:
    """The section's text, and the conditions in it. Without a baseline there are no facts."""
    if not status.state.markers or status.checked_at is None:
        return render("public_baseline", {}), None
    variables = {"checked_at": clock.stamp(status.checked_at), "conditions": _conditions(status)}
    facts = Facts({key: row.level for key, row in status.conditions.items()})
    return render("public_baseline", variables), facts


def context(status: Status, frozen: Facts | None) -> str:
    over = [key for key in (frozen.values if frozen else ()) if key not in status.conditions]
    variables: dict[str, Any] = {
        "stale_since": status.stale and status.checked_at and clock.stamp(status.checked_at),
        "conditions": _conditions(status),
        "over": "; ".join(within(600, (as_data(status.registry.label(key), 60) for key in over))),
    }
    return render("public_context", variables) if any(variables.values()) else ""


def _conditions(status: Status) -> list[str]:
    return within(900, map(_line, status.conditions.values()))


def _line(row: ConditionRow) -> str:
    what = as_data(wording.sentence(row.marker, row.value) or row.marker.label, 100)
    since = [] if row.since is None else [_("since %(time)s") % {"time": clock.stamp(row.since)}]
    return f"{level_label(row.level)}, {wording.annotated(what, since)}"
