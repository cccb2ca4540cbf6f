"""What the commands print about a baseline and a tick."""

from collections.abc import Mapping

from envhealth.core.state import Value
from envhealth.markers import wording
from envhealth.markers.registry import Registry
from envhealth.tick.result import TickResult

_OUTCOMES = {
    "baseline_init": "the present is the baseline",
    "quiet": "nothing to tell",
    "busy": "another tick of this instance is running",
}


def tick_line(result: TickResult) -> str:
    text = _OUTCOMES.get(result.action) or wording.title(result.changes, Registry())
    critical = [
        f"{key} is {value}"
        for key, value in result.critical.items()
        if key not in result.changed_keys
    ]
    return f"{result.action}: {text}" + (f"; critical: {', '.join(critical)}" if critical else "")


def marker_table(markers: Mapping[str, Value]) -> str:
    width = max(map(len, markers), default=0)
    return "\n".join(f"  {key:{width}}  {value}" for key, value in markers.items())
