"""Causes. They are stored, and shown both while trouble lasts and afterwards.

So each is a phrase without a tense, and any time in it has its date.
"""

import re

from django.utils.translation import gettext as _

from envhealth.core.inputs import Pause
from envhealth.words.amounts import duration, moment, size
from envhealth.words.grammar import clauses


def of_pause(pause: Pause) -> str:
    causes = {
        "rebooted": _("the machine was off or rebooting"),
        "slept": _("the machine was asleep"),
    }
    return causes.get(pause.reason, "")


def of_growth(rate: str, largest: str, full_at: int | None) -> str:
    return clauses(
        rate and _("about %s an hour") % rate,
        largest and _largest()[0] % largest,
        _forecasts()[0] % moment(full_at) if full_at else "",
    )


def of_memory_use(used: int, limit: int, cgroup: str | None) -> str:
    facts = {"used": size(used), "limit": size(limit), "group": cgroup}
    if cgroup is None:
        return _("%(used)s of the machine's %(limit)s") % facts
    return _("%(used)s of the %(limit)s allowed to the cgroup %(group)s") % facts


def of_disk(path: object, free: int | None = None) -> str:
    if free is None:
        return _("on %s") % path
    return _("%(size)s left on %(path)s") % {"size": size(free), "path": path}


def of_filling(free: float, bytes_a_second: float) -> str:
    rate = size(bytes_a_second * 3600)
    forecast = _forecasts()[1] % duration(free / bytes_a_second)
    return _("%(rate)s an hour, %(forecast)s") % {"rate": rate, "forecast": forecast}


def when_over(cause: str) -> str:
    """The cause without what held only while the trouble lasted."""
    if hung := re.fullmatch(re.escape(_("still running since %s")) % "(.+)", cause):
        return _("the run that began at %s took too long") % hung[1]
    for template in _forecasts():
        cause = re.sub(r"\W+" + re.escape(template) % "[^;；]*", "", cause)
    present, past = _largest()
    return cause.replace(present % "", past % "")


def _largest() -> tuple[str, str]:
    return _("the largest process is %s"), _("the largest process was %s")


def _forecasts() -> tuple[str, str]:
    return _("on course for the memory limit at %s"), _("full in about %s")
