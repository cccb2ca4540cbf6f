"""What the context says of the present, whether or not any notice is unread."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.agent.render import as_data
from envhealth.agent.snapshots import Facts
from envhealth.core.changes import untold
from envhealth.core.state import Change
from envhealth.infra import clock
from envhealth.markers import wording
from envhealth.models import Notification
from envhealth.store.status import Status


def differences(known: Status, frozen: Facts) -> dict[str, object]:
    """The markers that a frozen prompt no longer gives truly. None stands for one that is gone."""
    markers = known.state.markers
    differing: dict[str, object] = {
        key: value
        for key, value in markers.items()
        if frozen.values.get(key) != str(value)
        and not (key in frozen.ranges and known.holds(key, frozen.ranges[key], value))
    }
    return differing | {key: None for key in frozen.values if markers and key not in markers}


def has_news(known: Status) -> bool:
    state = known.state
    return bool(known.conditions or known.stale or known.silence or state.unstable or untold(state))


def variables(known: Status, changed: Mapping[str, object]) -> dict[str, Any]:
    """For the template. The limits leave these, all at once, short of the context's own."""
    state = known.state
    stale = known.checked_at if known.stale else None
    return {
        "stale_since": stale and clock.stamp(stale),
        "stale_for": stale and clock.duration(clock.now() - stale),
        "conditions": within(900, (_condition(known, key) for key in known.conditions)),
        "changed": listing(known, changed, 1000),
        "silence": known.silence and as_data(wording.silence(known.silence, known.registry), 300),
        "held": as_data(wording.body(_held(known), known.registry), 600),
        "unstable": listing(known, {key: state.markers[key] for key in state.unstable}, 300),
    }


def listing(known: Status, values: Mapping[str, object], limit: int) -> str:
    pairs = (
        f"{as_data(known.registry.label(key), 60)} = "
        + as_data(_("no longer measured") if value is None else value, 100)
        for key, value in values.items()
    )
    return "; ".join(within(limit, pairs))


def within(limit: int, items: Iterable[str]) -> list[str]:
    """The items that fit whole, and then a count of the others."""
    listed = list(items)
    kept: list[str] = []
    for item in listed:
        if (limit := limit - len(item) - 3) < 0:
            return [*kept, _("and %(count)d more") % {"count": len(listed) - len(kept)}]
        kept.append(item)
    return kept


def severity_label(severity: str) -> str:
    return str(dict(Notification.Severity.choices).get(severity, severity)).lower()


def _held(known: Status) -> list[Change]:
    """Without the causes that the conditions give already."""
    return [
        replace(change, steps=tuple(replace(step, cause="") for step in change.steps))
        if change.key in known.conditions
        else change
        for change in untold(known.state)
    ]


def _condition(known: Status, key: str) -> str:
    found = known.conditions[key]
    words = wording.condition(known.registry[key], found, known.state.track(key).reading)
    return f"{severity_label(found.level)}, {as_data(words, 300)}"
