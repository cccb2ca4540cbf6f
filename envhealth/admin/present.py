"""Each instance's present baseline, for the top of the baselines page."""

from contextlib import suppress
from typing import Any, cast

from envhealth.admin import base, tables
from envhealth.baseline import codec, copies, history
from envhealth.baseline.status import Status
from envhealth.conf import conf
from envhealth.core.state import LastTick, State
from envhealth.errors import EnvhealthError
from envhealth.markers.registry import Registry
from envhealth.models import Baseline
from envhealth.servers import redis


def describe(name: str, known: Status, registry: Registry) -> dict[str, Any]:
    state = known.state
    held = known.held
    return {
        "name": base.instance_label(name),
        "filter": name or base.UNNAMED,
        "status": known,
        "checked": base.when(known.checked_at),
        "markers": state.markers and tables.markers(state.markers, registry, state.unstable),
        "held": held and tables.changes(held, registry),
        "critical": [f"{registry.label(key)}: {state.markers[key]}" for key in known.critical],
        "unstable": [registry.label(key) for key in state.unstable],
    }


def other_instances(own: Status) -> dict[str, Status]:
    """Their files are out of reach, so each is read from Redis, or else from its last row."""
    rows = Baseline.objects.filter(id__in=history.latest_ids()).exclude(instance=conf.instance)
    others = {row.instance: _from_row(row) for row in rows.order_by("instance")}
    if not others or not own.may_try_redis:
        return others
    keys = [redis.key(copies.KEY, name) for name in others]
    try:
        documents = cast("list[bytes | None]", redis.client().mget(keys))
    except Exception:
        return others
    for name, key, document in zip(list(others), keys, documents, strict=True):
        with suppress(ValueError, EnvhealthError):
            stored = Status(codec.decode(document or b"", key), key, "redis")
            if stored.state.revision >= others[name].state.revision:
                others[name] = stored
    return others


def _from_row(row: Baseline) -> Status:
    last_tick = LastTick(int(row.checked_at.timestamp()))
    return Status(State(markers=row.markers, revision=row.revision, last_tick=last_tick))
