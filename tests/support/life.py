"""The decision alone: no database, no files and no clock."""

from uuid import uuid4

from msgspec.structs import replace

from envhealth.core import pushes
from envhealth.core.decision import begin, decide, resolve
from envhealth.core.inputs import TickInput
from envhealth.core.observation import Observation
from envhealth.core.state import State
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
FAILS = Observation(None, "I/O error", fault="failed")
NOTABLE = {event: event for event in ("unstable", "settled", "failing", "range")}


class Life:
    """Decisions in a row, each delivered at once. A reading holds until it is changed."""

    def __init__(self, *markers, **readings):
        self.markers = Registry()
        self.markers.update({marker.key: marker for marker in markers})
        self.now = 100_000
        self.readings = CALM | readings
        self.options = {"targets": ["ab"]}
        self.pushes = []
        self.state = State(markers={})
        inputs = self.inputs()
        self.state = begin(self.state, inputs).state

    def inputs(self):
        return TickInput(
            now=self.now,
            identity=uuid4().hex,
            markers=self.markers,
            observations={
                key: raw if isinstance(raw, Observation) else Observation(raw)
                for key, raw in self.readings.items()
            },
            inbox_down=self.readings["postgres"] == "error",
            **self.options,
        )

    def decide(self, minutes=5, how=decide, **readings):
        self.now += minutes * 60
        self.readings |= readings
        inputs = self.inputs()
        plan = how(pushes.with_targets(self.state, inputs.targets), inputs)
        self.state = resolve(plan.state, delivered=True)
        lines = pushes.due(self.state, "ab", inputs)
        self.state = pushes.acknowledge(self.state, "ab", lines, (), self.now)
        self.pushes += [f"{line.step.after} {line.step.severity}" for line in lines]
        return plan

    def told(self, minutes=5, **readings):
        notice = self.decide(minutes, **readings).notice
        steps = [step for change in notice.changes for step in change.steps] if notice else []
        return [f"{s.after} {s.severity} {NOTABLE.get(s.event, '')}".strip() for s in steps]

    def record(self):
        """As if the history and the incidents had been written."""
        written = tuple(replace(incident, recorded=True) for incident in self.state.incidents)
        self.state = replace(self.state, unrecorded=(), incidents=written)

    @property
    def conditions(self):
        found = {
            key: marker_state.condition for key, marker_state in self.state.marker_states.items()
        }
        return {key: f"{c.value} {c.level}" for key, c in found.items() if c}
