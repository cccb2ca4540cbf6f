"""The other instances that share this database: their status, and retiring one."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import transaction

from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.core import restore
from envhealth.core.state import State
from envhealth.infra import clock, redis
from envhealth.infra.errors import describe
from envhealth.markers.builtin import REDIS
from envhealth.models import Baseline, Checkpoint, Incident, PushRequest, Snapshot
from envhealth.store import baseline, history, incidents
from envhealth.store.baseline import Copies
from envhealth.store.status import Status

TONES = ["critical", "warning", "well"]

logger = logging.getLogger("envhealth")


def others(own: Status) -> list[Overview]:
    """Those in trouble come first. Their HOME cannot be read, so Redis or the database is."""
    latest = Baseline.objects.filter(id__in=history.latest_ids()).exclude(instance=conf.instance)
    rows = list(latest.order_by("instance"))
    in_redis = _read_redis([row.instance for row in rows]) if rows and own.may_try_redis else {}
    checkpoints = dict(Checkpoint.objects.values_list("instance", "data"))
    opened = defaultdict(list)
    for incident in Incident.objects.filter(ended_at=None):
        opened[incident.instance].append(incidents.from_row(incident))

    found = []
    for row in rows:
        copies = in_redis.get(row.instance) or Copies()
        state = copies.found.get("redis")
        if state and state.revision >= row.revision:
            place = redis.key(baseline.KEY, instance=row.instance)
            overview = Overview(row.instance, Status(state, place, "redis", ignored=()))
        else:
            checkpoint = incidents.parse_checkpoint(checkpoints.get(row.instance))
            state = history.as_state(row) or State(markers={})
            overview = _from_rows(row, restore.for_reading(state, checkpoint, opened[row.instance]))
        overview.status.silences = copies.silences.active(clock.now())
        found.append(overview)
    return sorted(found, key=lambda overview: TONES.index(overview.tone))


def retire(name: str) -> None:
    """Delete its history, incidents and baseline in Redis. Its notices and activity are kept."""
    with transaction.atomic(conf.database):
        for model in (Baseline, Incident, Checkpoint, PushRequest, Snapshot):
            model.objects.filter(instance=name).delete()
    if conf.cache is not None:
        try:
            redis.with_short_timeout(
                lambda client: client.delete(redis.key(baseline.KEY, instance=name))
            )
        except Exception as error:
            logger.warning("The baseline of %s stays in Redis: %s", name, describe(error))


def _read_redis(names: list[str]) -> dict[str, Copies]:
    keys = [
        redis.key(key, instance=name)
        for name in names
        for key in (baseline.KEY, baseline.SILENCE_KEY)
    ]
    try:
        documents: Iterator[Any] = iter(redis.with_short_timeout(lambda client: client.mget(keys)))
    except Exception as error:
        logger.warning("Cannot read the other instances from Redis: %s", describe(error))
        return {}
    found = {name: Copies() for name in names}
    for copies in found.values():
        copies.add_from_redis(next(documents), next(documents))
    return found


def _from_rows(row: Baseline, state: State) -> Overview:
    return Overview(
        row.instance,
        Status(state, kind="history", ignored=()),
        # An instance that saves to Redis does not record its quiet ticks in the database.
        ticks_unknown=state.markers.get(REDIS.key) == "connected",
        recorded_at=row.created_at.timestamp(),
    )
