"""The current time, calendar days in the configured zone, and how times are written."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from envhealth.conf import conf

Span = tuple[datetime, datetime]  # includes its start and not its end

REBUILD_AT = time(2)
# Each window's first and last day, in days before today.
WINDOWS = {
    "today": (0, 0),
    "yesterday": (1, 1),
    "day_before_yesterday": (2, 2),
    "last_7d": (6, 0),
    "last_30d": (29, 0),
    "last_90d": (89, 0),
    "last_365d": (364, 0),
}


def now() -> int:
    return int(datetime.now(UTC).timestamp())


def today() -> date:
    return datetime.now(conf.time_zone).date()


def prompt_day() -> date:
    """The day that frozen prompts belong to, which begins at 02:00."""
    return prompt_day_at(datetime.now(UTC), conf.time_zone)


def local(moment: datetime | float) -> datetime:
    if isinstance(moment, datetime):
        return moment.astimezone(conf.time_zone)
    return datetime.fromtimestamp(moment, conf.time_zone)


def iso(moment: datetime | float) -> str:
    return local(moment).isoformat(timespec="seconds")


def stamp(moment: datetime | float) -> str:
    """`2027-01-04 07:00 +08:00`. It has an offset, because a name such as CST is ambiguous."""
    text = local(moment).isoformat(" ", timespec="minutes")
    return f"{text[:16]} {text[16:]}"


def prompt_day_at(now: datetime, zone: tzinfo) -> date:
    """The date of the latest 02:00 at or before `now`."""
    today = now.astimezone(zone).date()
    return today if now >= _instant(today, REBUILD_AT, zone) else today - timedelta(days=1)


def day_span(first: date, last: date, zone: tzinfo) -> Span:
    """From the start of the first day to the end of the last."""
    return _instant(first, time(0), zone), _instant(last + timedelta(days=1), time(0), zone)


def window_spans(today: date, zone: tzinfo) -> dict[str, Span]:
    return {
        name: day_span(today - timedelta(days=first), today - timedelta(days=last), zone)
        for name, (first, last) in WINDOWS.items()
    }


def _instant(day: date, at: time, zone: tzinfo) -> datetime:
    """A local time in UTC, because datetimes in the same zone are compared by their wall clock.

    When the clocks change, a repeated time means its first occurrence, and a skipped time means the
    moment of the change.
    """
    return datetime.combine(day, at, zone).astimezone(UTC)
