"""The other instances that share this database: their status, and retiring one."""

import logging
from contextlib import suppress
from typing import Any

from django.db import transaction

from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.core.state import State
from envhealth.infra import redis
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.markers.builtin import REDIS
from envhealth.models import Baseline, Checkpoint, Incident, PushRequest, Snapshot
from envhealth.store import baseline, history
from envhealth.store.status import Status

logger = logging.getLogger("envhealth")


def others(own: Status) -> list[Overview]:
    """Their HOME cannot be read from here, so each comes from Redis or its last history row."""
    latest = Baseline.objects.filter(id__in=history.latest_ids()).exclude(instance=conf.instance)
    rows = list(latest.order_by("instance"))
    keys = [redis.key(baseline.KEY, row.instance) for row in rows]
    documents = _documents(keys) if keys and own.may_try_redis else {}
    return [_overview(row, key, documents.get(key)) for row, key in zip(rows, keys, strict=True)]


def retire(name: str) -> None:
    """Delete its history and its baseline in Redis. Its notices and activity are kept."""
    with transaction.atomic(conf.database):
        for model in (Baseline, Incident, Checkpoint, PushRequest, Snapshot):
            model.objects.filter(instance=name).delete()
    if conf.cache is not None:
        try:
            redis.with_short_timeout(lambda client: client.delete(redis.key(baseline.KEY, name)))
        except Exception as error:
            logger.warning("The baseline of %s stays in Redis: %s", name, describe(error))


def _documents(keys: list[str]) -> dict[str, Any]:
    try:
        documents = redis.with_short_timeout(lambda client: client.mget(keys))
        return dict(zip(keys, documents, strict=True))
    except Exception as error:
        logger.warning("Cannot read the other instances from Redis: %s", describe(error))
        return {}


def _overview(row: Baseline, key: str, document: bytes | None) -> Overview:
    with suppress(ValueError, EnvhealthError):
        state = baseline.decode(document or b"", key)
        if state.revision >= row.revision:
            return Overview(row.instance, Status(state, key, "redis"))
    state = history.as_state(row) or State(markers={})
    # An instance that saves to Redis does not record its quiet ticks in the database.
    in_redis = state.markers.get(REDIS.key) == "connected"
    return Overview(row.instance, Status(state, kind="history"), ticks_unknown=in_redis)
