"""`envhealth_tick --forget`, which stops watching a retired name, process or mount."""

from collections.abc import Collection

from msgspec.structs import replace

from envhealth.core.state import State
from envhealth.infra.errors import InvalidInputError
from envhealth.markers.calls import jobs, outcomes
from envhealth.markers.calls.markers import CALL
from envhealth.markers.processes import registration
from envhealth.markers.processes.markers import PROCESS, process_name
from envhealth.markers.registry import Registry
from envhealth.store.status import read_status


def keys_of(given: Collection[str]) -> list[str]:
    """The marker keys that these keys or bare names stand for. Raise if one is not retired."""
    observed, processes = read_status(or_database=True).state.observed, registration.read()
    known = {name + CALL for name in (*observed.tracked, *outcomes.names())} | {*observed.mounts}
    known |= {*observed.processes, *(name + PROCESS for name in processes if name)}
    keys = []
    for name in given:
        key = next((k for k in (name, name + CALL, name + PROCESS) if k in known), None)
        if key is None:
            listed = ", ".join(sorted(known)) or "none"
            raise InvalidInputError("--forget", f"does not know {name!r}. It can forget: {listed}.")
        if key.removesuffix(CALL) in jobs.declared().schedules:
            raise InvalidInputError(name, "is in JOBS or CRONJOBS; remove it there instead.")
        process = process_name(key)
        if process in processes and registration.watched(processes[process]) != "stopped":
            raise InvalidInputError(name, "is still running.")
        keys.append(key)
    return keys


def from_home(keys: Collection[str]) -> None:
    registration.forget_gone({name for key in keys if (name := process_name(key)) is not None})
    for key in keys:
        if key.endswith(CALL):
            outcomes.forget(key.removesuffix(CALL))


def from_state(state: State, registry: Registry, keys: Collection[str]) -> State:
    """Its marker then has no reading, and leaves the baseline as any removed marker does."""
    for key in keys:
        if key.endswith(PROCESS):
            registry.pop(key, None)
    was = state.observed
    observed = replace(
        was,
        tracked={name: known for name, known in was.tracked.items() if name + CALL not in keys},
        processes={key: log for key, log in was.processes.items() if key not in keys},
        mounts={key: mount for key, mount in was.mounts.items() if key not in keys},
    )
    # What takes a retired habitat's place has no part in its comings and goings.
    flaps = {key: flap for key, flap in state.flaps.items() if key not in keys}
    return replace(state, observed=observed, flaps=flaps)
