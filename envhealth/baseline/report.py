"""The status as plain data."""

from typing import Any

from django.utils.translation import gettext as _

from envhealth.baseline import blindness
from envhealth.conf import conf
from envhealth.core.silence import Silence
from envhealth.infra import clock
from envhealth.probes import disk
from envhealth.store import payload, status
from envhealth.store.status import Status


def environment_status() -> dict[str, Any]:
    """The stored baseline and the last tick's findings. It needs no database."""
    return as_dict(status.read())


def as_dict(known: Status) -> dict[str, Any]:
    state = known.state
    return {
        "instance": conf.instance,
        "markers": dict(state.markers),
        "stored_in": known.kind,
        "location": known.place or None,
        "revision": state.revision,
        "last_tick": _time(known.checked_at),
        "stale": known.stale,
        "conditions": [
            {
                "key": key,
                "value": found.value,
                "level": found.level,
                "since": _time(found.since),
                "reading": payload.raw_reading(state.markers[key], state.track(key).reading),
                "cause": found.cause,
            }
            for key, found in known.conditions.items()
        ],
        "critical": known.critical,
        "unstable": state.unstable,
        "ranges": {key: list(ends) for key, ends in known.ranges.items()},
        "silence": known.silence and _silence(known.silence),
        "held": known.held,
        "problems": problems(known),
        "blindness": blindness.warnings(state),
    }


def problems(known: Status) -> list[str]:
    return [*known.problems, *filter(None, [unsavable(known)])]


def unsavable(known: Status) -> str:
    """A tick that cannot save cannot store that fact either, so HOME is tried here."""
    cause = "" if known.kind == "redis" else disk.why_unwritable()
    return cause and _("The baseline cannot be saved: %s") % cause


def _silence(silence: Silence) -> dict[str, Any]:
    keys = None if silence.keys is None else list(silence.keys)
    return {"until": _time(silence.until), "keys": keys, "reason": silence.reason}


def _time(moment: int | None) -> str | None:
    return None if moment is None else clock.iso(moment)
