"""For a reader of the state: the starts that no tick has seen yet.

Otherwise an agent that has just restarted would not know, or be told that it is not running.
"""

from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import incidents
from envhealth.core.fields import Value
from envhealth.core.inputs import TickInput
from envhealth.core.lives import Life
from envhealth.core.observation import Observation
from envhealth.core.state import MarkerState, State
from envhealth.markers import machine, mcp
from envhealth.markers.processes import restarts, system
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import HABITAT, process_name


def starts(state: State) -> dict[str, Value]:
    """The new value of each process that has started since the last tick, by marker key."""
    if state.last_tick is None:
        return {}
    habitat, started = Habitat(), {}
    for key in state.observed.processes:
        name, was = process_name(key) or "", state.markers.get(key)
        # This runs on every chat turn, so ask the system only if the records give a reason to.
        newest = habitat.lives(name)[-1:]
        has_start = any(
            life.registered_at >= state.last_tick.at and life.started_at != was for life in newest
        )
        if (has_start or was in restarts.DOWN) and isinstance(habitat.process_state(name), Life):
            started[key] = habitat.started_at(name)
    return {k: v for k, v in started.items() if v not in (state.markers.get(k), *restarts.DOWN)}


def with_starts(state: State, started: dict[str, Value], inputs: TickInput) -> State:
    """The state as it will be when a tick has seen these starts."""
    habitat, uptime = Habitat(), system.uptime()
    values = started | {machine.VERSION.key: machine.version()}
    is_dev = conf.dev or habitat.is_dev()
    inputs = replace(
        inputs,
        observations={key: Observation(value) for key, value in values.items()},
        pause=incidents.find_pause(state.last_tick, inputs.now, uptime),
        uptime=uptime,
        ignored=[*inputs.ignored, *started] if is_dev else inputs.ignored,
    )
    story = restarts.observe(state, inputs, habitat, is_first=False)
    state, markers = story.state, state.markers | started
    for key in started.keys() & story.found.keys():
        state = incidents.close(state, key, story.found[key].ended_at or inputs.now)

    # The version and the connections come with the habitat's own process.
    if HABITAT.key in started and (log := state.observed.processes.get(HABITAT.key)):
        markers[machine.VERSION.key] = str(machine.version_of(log.life, machine.version()))
        markers[mcp.CONNECTED.key] = mcp.CONNECTED.value(mcp.connections(habitat).value)
    marker_states = state.marker_states | dict.fromkeys(started, MarkerState())
    return replace(state, markers=markers, marker_states=marker_states)
