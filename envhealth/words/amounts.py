"""Sizes, times and lengths of time.

`today` is the date that the reader is given elsewhere. A time on any other day has its own date.
"""

import re
from datetime import date, datetime

from django.utils.dates import WEEKDAYS
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from envhealth.core.bands import GIB, MIB
from envhealth.infra import clock

A_MOMENT = 120  # seconds. Events that are closer than this are given one time.


def size(amount: float) -> str:
    """Rounded down, so that a reading never appears to be outside its band."""
    if amount < GIB:
        return f"{int(amount / MIB)} MiB"
    return f"{int(amount / GIB * 10) / 10:.1f} GiB".replace(".0 ", " ")


def space_left(amount: float) -> str:
    return _("%(size)s left") % {"size": size(amount)}


def percent(fraction: float) -> str:
    return f"{int(fraction * 1000) / 10:g}%"


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(max(0, seconds) / 60), 60)
    days, hours = divmod(hours, 24)
    parts = [
        ngettext("%d day", "%d days", days) % days if days else "",
        _("%d h") % hours if hours else "",
        _("%d min") % minutes if minutes and not days else "",
    ]
    return " ".join(filter(None, parts)) or _("under a minute")


def day(on: date) -> str:
    """`Tuesday 2027-01-05`"""
    return f"{WEEKDAYS[on.weekday()]} {on}"


def moment(at: datetime | float, today: date | None = None) -> str:
    local = clock.local(at)
    return f"{local:%H:%M}" if local.date() == today else f"{local:%Y-%m-%d %H:%M}"


def period(began: int, ended: int, today: date | None = None, *, about: bool = False) -> str:
    """`on 2027-01-04 from 02:15 to 05:12`. With `about`, its start is only roughly known."""
    first, last = clock.local(began), clock.local(ended)
    text = _("from about %(start)s to %(end)s") if about else _("from %(start)s to %(end)s")
    if first.date() != last.date():
        return text % {"start": moment(began), "end": moment(ended)}
    times = {"start": f"{first:%H:%M}", "end": f"{last:%H:%M}"}
    text = _("at %s") % times["start"] if began // 60 == ended // 60 else text % times
    return _on_day(first.date(), text, today)


def period_of_events(first: int, last: int, today: date | None = None) -> str:
    """As `period`, but events within a minute or two happened `at about 05:55`."""
    if not 0 < last - first < A_MOMENT:
        return period(first, last, today)
    began = clock.local(first)
    return _on_day(began.date(), _("at about %s") % f"{began:%H:%M}", today)


def _on_day(on: date, times: str, today: date | None) -> str:
    if on == today:
        return times
    return _("on %(day)s %(period)s") % {"day": on, "period": times}


def start_time(value: object) -> int | None:
    """The time in the value of a process's marker. None for a value such as `stopped`."""
    if not re.fullmatch(r"2\d{3}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d", str(value)):
        return None
    try:
        return int(datetime.fromisoformat(str(value)).timestamp())
    except ValueError:
        return None
