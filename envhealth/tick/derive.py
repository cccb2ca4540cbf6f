"""The readings that no probe can take, as they depend on the stored state or on each other."""

from functools import partial

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import incidents
from envhealth.core.inputs import TickInput
from envhealth.core.marker import NOT_MEASURED, Reading
from envhealth.core.state import TICKS, Problems, State
from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.markers import builtin
from envhealth.markers.builtin import DISK_FREE, HABITAT, HOME_USE, MCP_CONNECTED, MCP_SERVERS
from envhealth.markers.calls import readings as calls
from envhealth.markers.disks import markers as disks
from envhealth.markers.processes import restarts
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.registry import Registry
from envhealth.tick import trends
from envhealth.words import causes


def derive(
    state: State,
    inputs: TickInput,
    registry: Registry,
    habitat: Habitat,
    budget: Budget,
    problems: Problems,
    *,
    reset: bool,
    writes: bool,
) -> tuple[State, TickInput]:
    readings, postponed = dict(inputs.readings), set(inputs.postponed)

    # 1. Restarts, and tracked calls. If HOME cannot be read, they stay as they were.
    is_first, was_open = not state.markers, state.open_incidents.keys()
    try:
        work = partial(restarts.observe, state, inputs, habitat, is_first=is_first)
        state, processes = budget.call("home", work)
        readings |= processes
        work = partial(calls.observe, state, inputs, reset=reset, writes=writes)
        state, tracked = budget.call("home", work)
        postponed |= {name + builtin.CALL for name in state.observed.tracked} - tracked.keys()
    except Exception as error:
        problems["derive"] = _("Cannot read the restarts and calls in HOME: %s") % describe(error)
        tracked = {}
        postponed |= {key for key in state.markers if key.endswith(builtin.CALL)}
        postponed |= state.observed.processes.keys() - readings.keys()
    # A pause for which a process was down is that outage, and no incident of its own.
    if inputs.pause and TICKS not in inputs.ignored and state.open_incidents.keys() == was_open:
        state = incidents.add_pause(state, inputs.pause, inputs.now, causes.of_pause(inputs.pause))
    registry.add_observed(state.observed)
    derived = restarts.summary(state, inputs.now) | tracked

    # 2. A small volume is judged by its share in use.
    free = readings.get(DISK_FREE.key, NOT_MEASURED)
    if registry[DISK_FREE.key] is DISK_FREE and (use := disks.home_use(free)):
        derived[HOME_USE.key] = use
    elif free.fault and HOME_USE.key in state.markers:
        postponed.add(HOME_USE.key)

    if builtin.SETTINGS.key in state.markers:  # it joins the baseline when a setting is first wrong
        derived[builtin.SETTINGS.key] = Reading("ok")

    # A host's own marker with one of these keys wins, and so does a reading that was given.
    for key, reading in derived.items():
        if registry[key].is_builtin and readings.get(key, NOT_MEASURED) == NOT_MEASURED:
            readings[key] = reading
    registry.fit_to({*readings, *postponed})

    # 3. Fewer MCP connections than servers are a warning, unless the habitat is stopped.
    if registry[MCP_CONNECTED.key].level is None:
        readings |= _missing_connections(readings)

    # 4. Memory that grows, and disks that fill or are no longer mounted.
    observed = replace(
        state.observed,
        trends=trends.of_growth(state.observed.trends, readings, registry, inputs.now),
        mounts=trends.of_mounts(state.observed.mounts, readings),
        disks=trends.of_outlooks(state, readings, registry, inputs.now),
    )
    inputs = replace(inputs, readings=readings, postponed=postponed)
    return replace(state, observed=observed), inputs


def _missing_connections(readings: dict[str, Reading]) -> dict[str, Reading]:
    connected, servers, habitat = (
        readings.get(marker.key, NOT_MEASURED).value
        for marker in (MCP_CONNECTED, MCP_SERVERS, HABITAT)
    )
    is_short = isinstance(connected, int) and isinstance(servers, int) and connected < servers
    if not is_short:
        return {}
    if habitat == "stopped":
        return {MCP_CONNECTED.key: Reading(connected, is_side_effect=True)}
    return {MCP_CONNECTED.key: replace(readings[MCP_CONNECTED.key], level="warning")}
