"""The seven windows, computed once a day and shared between processes."""

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any, cast

import msgspec
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from envhealth.activity.record import catch_up
from envhealth.activity.source import ActivitySource, Counts, RecordedActivity
from envhealth.conf import SettingError, conf, load
from envhealth.infra import clock, files, redis
from envhealth.infra.db import contained, retrying
from envhealth.infra.errors import describe
from envhealth.store import status
from envhealth.store.status import read_status

KEY = "anima:cache:user-activity-stats"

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

    @property
    def day(self) -> date:
        return self.computed_at.date()

    def as_dict(self) -> dict[str, Any]:
        times = {"day": self.day.isoformat(), "computed_at": self.computed_at.isoformat()}
        return asdict(self) | times


def source() -> ActivitySource:
    if not conf.activity_source:
        return RecordedActivity()
    found = load("ACTIVITY_SOURCE", conf.activity_source)
    if not isinstance(found, ActivitySource):
        raise SettingError("ACTIVITY_SOURCE", "must be the dotted path of an ActivitySource")
    return found


def user_activity(fresh: bool = False) -> Activity:
    """Today's cached counts. `fresh` counts anew, and leaves the cache as it is."""
    if fresh:
        return compute()
    cache = Cache(read_status(local_only=True))
    return cache.get() or cache.put(compute())


def compute() -> Activity:
    if not conf.activity_source:
        catch_up()
    return count()


def count() -> Activity:
    """The counts as the tables stand, with no write."""
    now = clock.local(timezone.now()).replace(microsecond=0)
    spans = clock.window_spans(now.date(), conf.time_zone)
    with contained():
        return Activity(conf.time_zone.key, now, retrying(lambda: source().windows(spans)))


class Cache:
    """In Redis, or in a file where Redis is not configured or fails."""

    def __init__(self, known: status.Status) -> None:
        self._uses_redis = known.may_try_redis
        self._file = files.path("user-activity-stats")
        self._redis_refuses = known.redis_fails

    def get(self) -> Activity | None:
        if self._uses_redis:
            try:
                data = redis.briefly(lambda client: client.get(redis.key(KEY)))
            except Exception as error:
                self._give_up_redis(error)
            else:
                found = _todays(cast("bytes | None", data))
                if found or not self._redis_refuses:
                    return found
        with suppress(OSError, ValueError):
            return _todays(files.read(self._file))
        return None

    def put(self, activity: Activity) -> Activity:
        data = msgspec.json.encode(activity.as_dict())
        if self._uses_redis:
            _, midnight = clock.day_span(activity.day, activity.day, conf.time_zone)
            seconds = int((midnight - activity.computed_at).total_seconds())
            try:
                redis.briefly(lambda client: client.set(redis.key(KEY), data, ex=seconds))
                return activity
            except Exception as error:
                self._give_up_redis(error)
        with suppress(OSError):
            files.write(self._file, data)
        return activity

    def _give_up_redis(self, error: Exception) -> None:
        logger.debug("The activity is cached in a file instead: %s", describe(error))
        self._uses_redis = False


def _todays(data: bytes | None) -> Activity | None:
    try:
        stored = msgspec.json.decode(data or b"")
        computed_at = clock.local(datetime.fromisoformat(stored["computed_at"]))
        windows = {name: msgspec.convert(stored["windows"][name], Counts) for name in clock.WINDOWS}
        activity = Activity(stored["time_zone"], computed_at, windows)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    current = (activity.day, activity.time_zone) == (clock.today(), conf.time_zone.key)
    return activity if current else None


def labelled(activity: Activity) -> list[tuple[str, Counts]]:
    return [(str(label), activity.windows[name]) for name, label in WINDOW_LABELS.items()]
