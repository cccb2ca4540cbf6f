"""Text that is safe in a stranger's conversation: what is or was wrong, by label and time.

No value, cause or notice is passed to these templates, so an override cannot leak one.
"""

from typing import Any

from django.utils.translation import gettext as _

from envhealth.agent import history
from envhealth.agent.render import as_data, as_many_as_fit, level_label, render
from envhealth.agent.snapshots import Facts
from envhealth.infra import clock
from envhealth.markers import wording
from envhealth.store.status import ConditionRow, Status


def baseline(status: Status) -> tuple[str, Facts | None]:
    """The section's text and its facts. Without a baseline there are no facts."""
    if not status.state.markers or status.checked_at is None:
        return render("public_baseline", {}), None
    variables = {
        "checked_at": clock.stamp(status.checked_at),
        "conditions": _conditions(status),
        "incidents": history.recent(status, public=True),
    }
    return render("public_baseline", variables), Facts(ended=history.ended_ids(status))


def context(status: Status, frozen: Facts | None) -> str:
    variables: dict[str, Any] = {
        "stale_since": status.stale and status.checked_at and clock.stamp(status.checked_at),
        "conditions": _conditions(status),
        "ended": history.for_context(history.ended_since(frozen, status), status, public=True),
    }
    return render("public_context", variables) if any(variables.values()) else ""


def _conditions(status: Status) -> list[str]:
    return as_many_as_fit(900, map(_line, status.conditions.values()))


def _line(row: ConditionRow) -> str:
    what = as_data(wording.sentence(row.marker, row.value) or row.marker.label, 100)
    since = [] if row.since is None else [_("since %(time)s") % {"time": clock.stamp(row.since)}]
    return f"{level_label(row.level)}, {wording.annotated(what, since)}"
