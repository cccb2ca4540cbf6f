"""The jobs that the settings declare: those in JOBS, and those in django-crontab's CRONJOBS."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from django.conf import settings

from envhealth.conf import SettingError, conf, suggestion
from envhealth.conf.parsers import as_number, parse_zone, unless_empty
from envhealth.core.text import quoted
from envhealth.infra import validate
from envhealth.markers.calls import outcomes, zones
from envhealth.markers.calls.rules import Schedule

MAX_JOBS = 50
DEFAULT_GRACE = 3600
LONGEST = timedelta(days=366)
CALL_COMMAND = "django.core.management.call_command"
OPTIONS = ["schedule", "grace", "limit", "time_zone"]
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# For an entry of CRONJOBS whose schedule is wrong. It can still fail, but is never late.
UNWATCHED = Schedule("unknown", lambda after: None, DEFAULT_GRACE)


@dataclass
class Declared:
    schedules: dict[str, Schedule] = field(default_factory=dict)
    # These are watched at once. An entry of CRONJOBS waits for `crontab add` or its first run.
    in_setting: list[str] = field(default_factory=list)
    problems: list[SettingError] = field(default_factory=list)

    def may_hide(self, name: str) -> bool:
        """Whether a job that has no schedule may only have a wrong one."""
        return name in conf.jobs or any(e.key in ("JOBS", "ENVHEALTH_JOBS") for e in conf.errors())


def declared() -> Declared:
    """A wrong entry costs only itself. One in JOBS replaces one of that name in CRONJOBS."""
    found, entries, cron_zone = Declared(), conf.jobs, cache(zones.of_cron)
    for name, job in named_cronjobs().items():
        try:
            found.schedules[name] = _schedule(job[0], cron_zone)
        except ValueError as error:
            found.schedules[name] = UNWATCHED
            if name not in entries:  # another cron may take a schedule that Debian's does not
                found.problems.append(_wrong("CRONJOBS", name, error))
    found.problems += _problems_of_the_tick()
    if len(entries) > MAX_JOBS:
        found.problems.append(SettingError("JOBS", f"has more than {MAX_JOBS} entries"))
    for name, entry in list(entries.items())[:MAX_JOBS]:
        try:
            found.schedules[validate.name(name, outcomes.NAME_LENGTH)] = _schedule(entry, cron_zone)
            found.in_setting.append(name)
        except ValueError as error:
            found.problems.append(_wrong("JOBS", name, error))
    return found


def _problems_of_the_tick() -> list[SettingError]:
    try:
        for job in filter(is_tick, _cronjobs()):
            if job[0] != "*/5 * * * *":  # the usual one is not worth the import of cronsim
                _expression(str(job[0]))
    except ValueError as error:
        return [_wrong("CRONJOBS", "envhealth_tick", error)]
    return []


def _wrong(setting: str, name: object, error: ValueError) -> SettingError:
    problem = f"has the job {quoted(name)}, whose {str(error).rstrip('.')}"
    return SettingError(setting, problem, name=setting if setting == "CRONJOBS" else "")


def names() -> set[str]:
    return {*conf.jobs, *named_cronjobs()}


def named_cronjobs() -> dict[str, Sequence[Any]]:
    """The entries but the tick, each named for its command or function. A second one gets `-2`."""
    found: dict[str, Sequence[Any]] = {}
    for job in _cronjobs():
        if not is_tick(job):
            called = _command(job) or str(job[1]).rpartition(".")[2]
            stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_.-]", "", called)[:30] or "job"
            free = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(found) + 2))
            found[next(name for name in free if name not in found)] = job
    return found


def _cronjobs() -> list[Sequence[Any]]:
    listed = getattr(settings, "CRONJOBS", None) or ()
    return [job for job in listed if isinstance(job, list | tuple) and len(job) > 1]


def is_tick(job: Sequence[Any]) -> bool:
    return _command(job) == "envhealth_tick" and len(job[2]) == 1


def _command(job: Sequence[Any]) -> str:
    has_arguments = len(job) > 2 and isinstance(job[2], list | tuple) and job[2]
    return str(job[2][0]) if has_arguments and job[1] == CALL_COMMAND else ""


def _schedule(entry: object, cron_zone: Callable[[], zones.Zone]) -> Schedule:
    """Raise a ValueError whose message starts with the part that is wrong."""
    given = entry if isinstance(entry, Mapping) else {"schedule": entry}
    for option in given.keys() - set(OPTIONS):
        hint = suggestion(str(option), [name.upper() for name in OPTIONS]).lower()
        raise ValueError(f"option {quoted(option)} is unknown{hint}")
    text, grace, limit, zone_name = (unless_empty(given.get(option)) for option in OPTIONS)
    try:
        zone_name, zone = (zone_name, parse_zone(zone_name)) if zone_name else cron_zone()
    except ValueError as error:
        raise ValueError(f"time_zone {error}") from None
    expression = _expression(str(text))

    def next_after(after: int) -> int | None:
        from cronsim import CronSim

        times = CronSim(expression, datetime.fromtimestamp(after, zone)) if expression else ()
        return next((at for time in times if (at := int(time.timestamp())) > after), None)

    return Schedule(
        f"{text} {zone_name}",
        next_after,
        DEFAULT_GRACE if grace is None else _seconds("grace", grace),
        None if limit is None else _seconds("limit", limit),
    )


@lru_cache(maxsize=256)
def _expression(text: str) -> str:
    """Five fields, or nothing for `@reboot`, which has no times at which it could be late."""
    if text.lower() == "@reboot":
        return ""
    from cronsim import CronSim, CronSimError

    expression = NICKNAMES.get(text.lower(), text)
    try:
        if len(expression.split()) != 5:
            raise CronSimError("it needs five fields")
        CronSim(expression, datetime.now(UTC))
    except CronSimError as error:
        shown = quoted(text)
        raise ValueError(f"schedule must be like '0 3 * * 1-5', not {shown} ({error})") from None
    return expression


def _seconds(option: str, value: object) -> int:
    seconds = value.total_seconds() if isinstance(value, timedelta) else as_number(value)
    if seconds is None or not 1 <= seconds <= LONGEST.total_seconds():
        wanted = "must be seconds or a timedelta, from 1 second to 366 days"
        raise ValueError(f"{option} {wanted}, not {quoted(value)}")
    return round(seconds)
