"""What no probe can find, as it depends on the stored state or on other readings.

Each subject works out its own part. This module only asks them in the right order.
"""

from functools import partial

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import incidents
from envhealth.core.inputs import TickInput
from envhealth.core.observation import NOT_MEASURED, Observation
from envhealth.core.state import TICKS, Problems, State
from envhealth.infra.errors import describe
from envhealth.infra.threads import Budget
from envhealth.markers import backup, mcp, monitoring, sharing
from envhealth.markers.calls import readings as calls
from envhealth.markers.calls.markers import CALL
from envhealth.markers.disks import readings as disks
from envhealth.markers.disks.markers import FREE, HOME_USE
from envhealth.markers.machine import VERSION, observe_version
from envhealth.markers.memory import markers as memory
from envhealth.markers.processes import restarts
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import HABITAT
from envhealth.markers.registry import Registry
from envhealth.tick import trends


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
    found, postponed, now = dict(inputs.observations), set(inputs.postponed), inputs.now

    # 1. Restarts, and tracked calls. If HOME cannot be read, they stay as they were.
    is_pause_explained = False
    try:
        review = partial(restarts.observe, state, inputs, habitat, is_first=not state.markers)
        story = budget.call("home", review)
        state, is_pause_explained = story.state, story.explains_pause
        found |= story.found
        state = budget.call("home", partial(backup.take, state))
        work = partial(calls.observe, state, inputs, registry.jobs(), reset=reset, writes=writes)
        state, tracked = budget.call("home", work)
        postponed |= {name + CALL for name in state.observed.tracked} - tracked.keys()
    except Exception as error:
        problems["derive"] = _("Cannot read the restarts and calls in HOME: %s") % describe(error)
        tracked = {}
        postponed |= {key for key in state.markers if key.endswith(CALL)}
        postponed |= state.observed.processes.keys() - found.keys()
    # A pause for which a process was down is that outage, and no incident of its own.
    if inputs.pause and TICKS not in inputs.ignored and not is_pause_explained:
        state = incidents.add_pause(
            state, inputs.pause, now, monitoring.cause_of_pause(inputs.pause)
        )
    registry.add_observed(state.observed)
    if (log := state.observed.processes.get(HABITAT.key)) and (version := found.get(VERSION.key)):
        found[VERSION.key] = observe_version(log.life, version, state.markers.get(VERSION.key))

    # 2. The markers that have no probe.
    derived = restarts.summary(state) | memory.kills(state, now) | tracked
    derived |= disks.small_volume(found, registry[FREE.key])
    if found.get(FREE.key, NOT_MEASURED).fault and HOME_USE.key in state.markers:
        postponed.add(HOME_USE.key)
    if monitoring.SETTINGS.key in state.markers:
        derived[monitoring.SETTINGS.key] = Observation("ok")
    for key, observed in derived.items():
        # A host's own probe for one of these keys wins, and so does a reading that was given.
        if registry[key].has_builtin_probe and found.get(key, NOT_MEASURED) == NOT_MEASURED:
            found[key] = observed
    registry.fit_to({*found, *postponed})

    # 3. Trouble that a reading shows only beside others, or beside earlier ones.
    found |= mcp.judge(state, found, registry)
    state, growing = trends.observe(state, found, registry, now)
    found |= growing
    found |= memory.explain_growth(state.observed.trends, found, now)
    state, of_disks = disks.observe(state, found, registry, now)
    found |= of_disks

    state = sharing.note(state, found, now)
    return state, replace(inputs, observations=found, postponed=postponed)
