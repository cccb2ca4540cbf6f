"""Growth, for every marker that may grow."""

from collections.abc import Mapping

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import growth
from envhealth.core.marker import Marker
from envhealth.core.observation import Observation, as_cause
from envhealth.core.state import State, Trend
from envhealth.words import states


def observe(
    state: State, found: Mapping[str, Observation], markers: Mapping[str, Marker], now: int
) -> tuple[State, dict[str, Observation]]:
    """Return the state with its trends up to date, and a warning for each marker that grows."""
    trends, growing = {}, {}
    for key, observed in found.items():
        if not (bands := markers[key].bands) or not markers[key].may_grow:
            continue
        trend = state.observed.trends.get(key, Trend())
        if isinstance(number := observed.value, int | float):
            short = round(number) if abs(number) > 1e6 else float(f"{number:.6g}")  # it is stored
            trend = growth.update(trend, now, short * bands.direction, bands.width_at(number))
            if trend.base is not None:
                cause = _cause(markers[key], growth.rate(trend))
                growing[key] = replace(observed, level="warning", cause=cause, lasting_cause=None)
        trends[key] = trend
    return replace(state, observed=replace(state.observed, trends=trends)), growing


def _cause(marker: Marker, rate: float) -> str:
    if not rate:
        return ""
    amount = states.reading(marker, round(rate) if rate > 100 else round(rate, 3))
    return as_cause(_("about %s an hour") % amount)
