"""Calendar arithmetic in an explicit zone."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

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


def prompt_day(now: datetime, zone: tzinfo) -> date:
    """The day of the latest 02:00."""
    today = now.astimezone(zone).date()
    return today if now >= _instant(today, REBUILD_AT, zone) else today - timedelta(days=1)


def span(first: date, last: date, zone: tzinfo) -> Span:
    return _instant(first, time(0), zone), _instant(last + timedelta(days=1), time(0), zone)


def windows(today: date, zone: tzinfo) -> dict[str, Span]:
    return {
        name: span(today - timedelta(days=first), today - timedelta(days=last), zone)
        for name, (first, last) in WINDOWS.items()
    }


def _instant(day: date, at: time, zone: tzinfo) -> datetime:
    """A repeated time means its first pass, and a skipped one the jump over it.

    The result is in UTC because datetimes of one zone compare by their wall clock.
    """
    return datetime.combine(day, at, zone).astimezone(UTC)
