"""Waiting for what starts along with the ticks, as after a reboot or `compose up`."""

import time
from contextlib import suppress

from envhealth.conf import conf
from envhealth.infra import threads
from envhealth.infra.errors import RefusesWritesError
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import HABITAT
from envhealth.markers.servers import POSTGRES, REDIS
from envhealth.store.status import read_status

LONGEST_WAIT = 60
RETRY_AFTER = 2


def wait_for_servers(*, since: float) -> None:
    """Return when the servers answer, or LONGEST_WAIT after the monotonic time `since`."""
    while time.monotonic() - since < LONGEST_WAIT and is_starting():
        time.sleep(RETRY_AFTER)


def is_starting() -> bool:
    """Whether a configured server does not answer. An outage that is already known is no news."""
    known = read_status(local_only=True).state.markers
    probes = {
        server.key: threads.spawn_exclusive(f"probe {server.key}", server.probe, conf.timeout)
        for server in (POSTGRES, REDIS)
        if known.get(server.key) != server.failed
    }
    errors = threads.failures(probes, conf.timeout).values()
    return not all(isinstance(error, RefusesWritesError) for error in errors)


def awaits_command() -> bool:
    """Whether a wrapped command is the habitat, and has ended since a tick last saw it."""
    if conf.pidfile or read_status().state.markers.get(HABITAT.key) in (None, "stopped"):
        return False
    with suppress(OSError):
        return Habitat().process_state() == "stopped"
    return False
