"""The present, and how times and durations are written."""

from datetime import date, datetime

from django.utils import timezone
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core import calendar


def now() -> int:
    return int(timezone.now().timestamp())


def today() -> date:
    return timezone.localdate(timezone=conf.time_zone)


def prompt_day() -> date:
    """The day that frozen prompts belong to, which begins at 02:00."""
    return calendar.prompt_day(timezone.now(), conf.time_zone)


def local(moment: datetime | float) -> datetime:
    if isinstance(moment, datetime):
        return moment.astimezone(conf.time_zone)
    return datetime.fromtimestamp(moment, conf.time_zone)


def iso(moment: datetime | float) -> str:
    return local(moment).isoformat(timespec="seconds")


def stamp(moment: datetime | float) -> str:
    """`2027-01-04 07:00 +08:00`: an offset, since CST alone names three zones."""
    text = local(moment).isoformat(" ", timespec="minutes")
    return f"{text[:16]} {text[16:]}"


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(max(0, seconds) / 60), 60)
    days, hours = divmod(hours, 24)
    if days:
        return _("%(days)d d %(hours)d h") % {"days": days, "hours": hours}
    if hours:
        return _("%(hours)d h %(minutes)d min") % {"hours": hours, "minutes": minutes}
    return _("%(minutes)d min") % {"minutes": minutes} if minutes else _("under a minute")
