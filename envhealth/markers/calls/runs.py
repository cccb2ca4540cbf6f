"""Which process a job's run is in, and whether that has gone without storing an outcome."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from django.utils import translation

from envhealth.conf import conf
from envhealth.core.lives import Identity
from envhealth.core.tracked import Run
from envhealth.markers.calls import sentences
from envhealth.markers.calls.rules import Outcome
from envhealth.markers.processes import system


def this_process() -> str:
    return msgspec.json.encode((_pid_namespace(), system.identify(os.getpid()))).decode()


def is_in_sight(run: Run) -> bool:
    """False if its end cannot be seen from here, as for a process in another container."""
    return _identity(run) is not None


def lost(runs: Iterable[Run], now: int) -> list[Outcome]:
    """A failure for each of these runs whose process has ended."""
    gone = [run for run in runs if (found := _identity(run)) and not system.is_running(found)]
    if not gone:
        return []
    with translation.override(conf.language):
        return [Outcome(now, sentences.of_lost_run(), run=run.id, is_lost=True) for run in gone]


def _identity(run: Run) -> Identity | None:
    try:
        namespace, identity = msgspec.json.decode(run.process, type=tuple[str, Identity])
    except ValueError:
        return None
    if namespace == _pid_namespace():
        return identity
    # No process outlives a reboot, in whichever container it was.
    return identity if identity.boot_id != system.machine().boot_id else None


def _pid_namespace() -> str:
    try:
        return str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return ""
