"""The status as JSON, with what is wrong with envhealth's own set-up."""

from typing import Any

from django.utils.translation import gettext as _

from envhealth.conf import conf, unused_redis_aliases
from envhealth.core.silences import Silence
from envhealth.core.state import State
from envhealth.infra import clock
from envhealth.markers import sharing
from envhealth.markers.disks import storage
from envhealth.markers.processes.habitat import Habitat
from envhealth.store import incidents, payload
from envhealth.store.status import Status, read_status


def environment_status() -> dict[str, Any]:
    """The stored baseline and the last tick's findings. It needs no database."""
    return status_as_dict(read_status())


def status_as_dict(status: Status) -> dict[str, Any]:
    state = status.state
    return {
        "instance": None if status.has_wrong_setting else conf.instance,
        "markers": dict(state.markers),
        "stored_in": status.kind,
        "location": status.place or None,
        "revision": state.revision,
        "last_tick": _time(status.checked_at),
        "stale": status.stale,
        "conditions": [
            {
                "key": key,
                "value": found.value,
                "level": found.level,
                "since": _time(found.since),
                "reading": payload.raw_reading(state.markers.get(key, found.value), found.number),
                "cause": found.cause,
                "advice": found.advice,
            }
            for key, found in status.conditions.items()
        ],
        "critical": status.critical,
        "jobs": {
            name: {"last_run": _time(job.last_at or None), "next_run": _time(job.next_at)}
            for name, job in status.jobs.items()
        },
        "unstable": state.unstable,
        "ranges": {key: list(ends) for key, ends in status.ranges.items()},
        "silences": [_silence(silence) for silence in status.silences],
        "incidents": [incidents.as_dict(incident) for incident in status.incidents],
        "held": payload.to_json(status.held)["changes"],
        "problems": all_problems(status),
        "blindness": [] if status.has_wrong_setting else blindness_warnings(state),
    }


def all_problems(status: Status) -> list[str]:
    return [*status.problems, *filter(None, [unsavable(status)])]


def unsavable(status: Status) -> str:
    """Why the baseline cannot be saved. HOME is tested here, since a tick could not store that."""
    cause = "" if status.kind == "redis" or status.has_wrong_setting else storage.why_unwritable()
    return cause and _("The baseline cannot be saved in HOME: %s") % cause


def _silence(silence: Silence) -> dict[str, Any]:
    keys = None if silence.keys is None else list(silence.keys)
    return {"until": _time(silence.until), "keys": keys, "reason": silence.reason}


def _time(moment: int | None) -> str | None:
    return None if moment is None else clock.iso(moment)


def blindness_warnings(state: State) -> list[str]:
    """What envhealth cannot see because of how it is set up. Each warning has a remedy."""
    found = []
    if not Habitat().is_known():
        found.append(
            _(
                "No habitat is registered, so its memory and its death go unseen. "
                "Call register_habitat() in it, or set PIDFILE."
            )
        )
    if any(log.is_cgroup_hidden for log in state.observed.processes.values()):
        found.append(
            _(
                "The tick cannot see the habitat's cgroup, so its memory limit goes unseen. "
                "Run both as one user, or give the tick's container the host's cgroup namespace."
            )
        )
    found += sharing.warnings(state, clock.now())
    found += [
        _("The cache %s looks like Redis, but is not used. Name it in CACHE, or set that to None.")
        % alias
        for alias in unused_redis_aliases()
    ]
    return found
