"""The counts for the seven time windows, computed once a day and shared between processes."""

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Any, cast

import msgspec
from django.core.exceptions import FieldError
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from envhealth.activity import tables
from envhealth.activity.source import ActivitySource, Counts
from envhealth.conf import SettingError, conf, load
from envhealth.infra import clock, deadline, files, redis, threads
from envhealth.infra.db import run_query, savepoints
from envhealth.infra.errors import InvalidInputError, describe
from envhealth.store.status import Status, read_status

KEY = "anima:cache:user-activity-stats"
FILE = "user-activity-stats"

logger = logging.getLogger("envhealth")


WINDOW_LABELS = {
    "today": _("Today"),
    "yesterday": _("Yesterday"),
    "day_before_yesterday": _("Day before yesterday"),
    "last_7d": _("Last 7 days"),
    "last_30d": _("Last 30 days"),
    "last_90d": _("Last 90 days"),
    "last_365d": _("Last 365 days"),
}


@dataclass(frozen=True)
class Activity:
    time_zone: str
    computed_at: datetime
    windows: dict[str, Counts]
    has_messages: bool = True  # False if none has ever been recorded

    @property
    def day(self) -> date:
        return self.computed_at.date()

    def as_dict(self) -> dict[str, Any]:
        times = {"day": self.day.isoformat(), "computed_at": self.computed_at.isoformat()}
        return asdict(self) | times


def configured_source() -> ActivitySource:
    if not conf.activity_source:
        return ActivitySource(tables.counted(), at="at")
    found = load("ACTIVITY_SOURCE", conf.activity_source)
    if problem := _problem(found):
        raise SettingError("ACTIVITY_SOURCE", problem)
    return cast("ActivitySource", found)


def checked_source(argument: str, given: ActivitySource | None) -> ActivitySource | None:
    if given is not None and (problem := _problem(given)):
        raise InvalidInputError(argument, f"{problem}.")
    return given


def _problem(source: object) -> str:
    if not isinstance(source, ActivitySource):
        return f"must be an ActivitySource, not {type(source).__name__}"
    try:
        source.messages.values(source.conversation, source.at)
    except (FieldError, AttributeError) as error:
        return f"does not fit its model: {error}"
    return ""


def user_activity(fresh: bool = False, *, source: ActivitySource | None = None) -> Activity:
    """Today's cached counts. With `fresh` or a `source`, count now and leave the cache alone."""
    if checked_source("source", source):
        return count(source)
    if not fresh:
        cache = Cache(read_status(local_only=True))
        return cache.get() or count_for_today(cache)
    seconds = deadline.seconds_left()
    return count() if seconds is None else threads.run_within("count", count, seconds)


def count_for_today(cache: "Cache") -> Activity:
    """Count and cache. Past a deadline this raises OverrunError, and the count goes on."""
    if (seconds := deadline.seconds_left()) is None:
        return cache.put(count())
    counting = threads.spawn_shared("count", lambda: cache.get() or cache.put(count()))
    return threads.result(counting, seconds)


def count(source: ActivitySource | None = None) -> Activity:
    """Count now, and leave the cache alone."""
    now = clock.local(timezone.now()).replace(microsecond=0)
    spans = clock.window_spans(now.date(), conf.time_zone)
    source = source or configured_source()
    with savepoints():
        windows = run_query(partial(source.windows, spans))
        has_messages = windows["last_365d"].user_messages > 0 or run_query(source.messages.exists)
    return Activity(conf.time_zone.key, now, windows, has_messages)


class Cache:
    """Today's counts. They are kept in Redis, or in a file if Redis is not configured or fails."""

    def __init__(self, status: Status) -> None:
        self._uses_redis = status.may_try_redis
        self._suffix = files.project_suffix()
        self._redis_refuses = status.redis_fails

    def get(self) -> Activity | None:
        if self._uses_redis:
            try:
                read = partial(redis.get, names=[KEY], suffix=self._suffix)
                self._suffix, (data,) = redis.with_short_timeout(read)
            except Exception as error:
                self._give_up_redis(error)
            else:
                found = _todays(data)
                if found or not self._redis_refuses:
                    return found
        with suppress(OSError, ValueError):
            return _todays(files.read(files.path(FILE)))
        return None

    def put(self, activity: Activity) -> Activity:
        if not activity.has_messages:  # the first may come at any moment, and this count is quick
            return activity
        data = msgspec.json.encode(activity.as_dict())
        if self._uses_redis:
            _, midnight = clock.day_span(activity.day, activity.day, conf.time_zone)
            seconds = int((midnight - activity.computed_at).total_seconds())
            try:
                redis.with_short_timeout(
                    lambda client: client.set(redis.key(KEY, self._suffix), data, ex=seconds)
                )
                return activity
            except Exception as error:
                self._give_up_redis(error)
        with suppress(OSError):
            files.claim()
            files.write(files.path(FILE), data)
        return activity

    def _give_up_redis(self, error: Exception) -> None:
        logger.debug("The activity is cached in a file instead: %s", describe(error))
        self._uses_redis = False


def _todays(data: bytes | None) -> Activity | None:
    """The cached counts, if they are intact, found messages and were made today in this zone."""
    try:
        cached = msgspec.json.decode(data or b"", type=Activity)
        cached = replace(cached, computed_at=clock.local(cached.computed_at))
    except (ValueError, OverflowError, RecursionError):
        return None
    if (cached.day, cached.time_zone) != (clock.today(), conf.time_zone.key):
        return None
    is_intact = cached.windows.keys() == clock.WINDOWS.keys()
    return cached if is_intact and cached.has_messages else None


def labelled(activity: Activity) -> list[tuple[str, Counts]]:
    return [(str(label), activity.windows[name]) for name, label in WINDOW_LABELS.items()]
