"""The text of the two built-in sections, as things are at present."""

from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from envhealth.activity import labels, panel
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import Facts
from envhealth.infra import clock
from envhealth.infra.db import attempt
from envhealth.markers import wording
from envhealth.store.status import Status


class Content(NamedTuple):
    text: str
    final: bool = True  # if not, the text only says that there is nothing to show yet
    facts: Facts | None = None


def baseline(known: Status) -> Content:
    values = known.state.markers
    if not values:
        return Content(render("baseline", {}), final=False)
    markers = [_marker(known, key) for key in values]
    checked = known.checked_at and clock.stamp(known.checked_at)
    text = render("baseline", {"markers": markers, "checked_at": checked})
    # A host's template may leave the ranges out, and then the agent cannot go by them.
    given = {m["key"]: known.ranges[m["key"]] for m in markers if m["range"] and m["range"] in text}
    return Content(text, facts=Facts({key: str(value) for key, value in values.items()}, given))


def activity(known: Status, *, writes: bool) -> Content:
    cache = panel.Cache(known)
    counted = cache.get()
    if counted is None and not known.database_away:
        count = (lambda: cache.put(panel.compute())) if writes else panel.count
        counted = attempt("count the user's activity", count, None)
    if counted is None:
        return Content(render("activity", {}), final=False)
    variables = {
        "windows": labels.labelled(counted),
        "computed_at": clock.stamp(counted.computed_at),
        "time_zone": counted.time_zone,
    }
    return Content(render("activity", variables))


def _marker(known: Status, key: str) -> dict[str, Any]:
    marker, state = known.registry[key], known.state
    condition = known.conditions.get(key)
    detail = condition and (wording.reading(marker, state.track(key).reading) or condition.cause)
    ends = known.ranges.get(key)
    return {
        "key": key,
        "label": as_data(marker.label, 60),
        "value": as_data(state.markers[key], 100),
        "detail": as_data(detail or "", 48),
        "range": as_data(_("usually %(range)s") % {"range": wording.span(ends)}, 80)
        if ends
        else "",
        "unstable": key in state.unstable,
    }
