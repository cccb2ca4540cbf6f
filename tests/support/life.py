"""The decision alone: no database, no files and no clock."""

from uuid import uuid4

from msgspec.structs import replace

from envhealth.core.decision import begin, decide, resolve
from envhealth.core.inputs import TickInput
from envhealth.core.marker import Reading
from envhealth.markers.registry import Registry
from tests.support.readings import GIB, MIB

CALM = {
    "hub_version": "1",
    "boot_started_at": "monday",
    "postgres": "connected",
    "redis": "connected",
    "rss_band": 700 * MIB,
    "mcp_connected": 3,
    "disk_free_band": 6 * GIB,
}
FAILS = Reading(None, "I/O error", "failed")


class Life:
    """Decisions in a row, each delivered at once. A reading holds until it is changed."""

    def __init__(self, *markers, **readings):
        self.markers = Registry()
        self.markers.update({marker.key: marker for marker in markers})
        self.now = 100_000
        self.readings = CALM | readings
        self.options = {"pushes": True}
        self.pushes = []
        self.state = begin(None, self.inputs()).state

    def inputs(self):
        return TickInput(
            now=self.now,
            identity=uuid4().hex,
            markers=self.markers,
            readings={
                key: raw if isinstance(raw, Reading) else Reading(raw)
                for key, raw in self.readings.items()
            },
            inbox_down=self.readings["postgres"] == "error",
            **self.options,
        )

    def decide(self, minutes=5, how=decide, **readings):
        self.now += minutes * 60
        self.readings |= readings
        plan = how(self.state, self.inputs())
        self.state = resolve(plan.state, delivered=True)
        if plan.push:
            self.pushes += [f"{c.steps[-1].after} {c.severity}" for c in plan.push.changes]
        return plan

    def told(self, minutes=5, **readings):
        notice = self.decide(minutes, **readings).notice
        steps = [step for change in notice.changes for step in change.steps] if notice else []
        return [" ".join(f"{s.after} {s.severity} {s.note} {s.kind}".split()) for s in steps]

    def record(self):
        """As if the history had been written."""
        self.state = replace(self.state, unrecorded=())

    @property
    def conditions(self):
        found = {
            key: marker_state.condition for key, marker_state in self.state.marker_states.items()
        }
        return {key: f"{c.value} {c.level}" for key, c in found.items() if c}
