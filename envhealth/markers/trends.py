"""Readings that take more than a number: the disk's outlook, and memory against its limit."""

from collections.abc import Mapping

from django.utils.translation import gettext as _

from envhealth.core import outlook
from envhealth.core.bands import GIB
from envhealth.core.reading import Reading
from envhealth.core.state import Trail, Value
from envhealth.infra import clock
from envhealth.markers import memory
from envhealth.markers.phrases import size
from envhealth.probes import scope


def disk_outlook(
    trail: Trail, readings: Mapping[str, Reading], before: Value, now: int
) -> tuple[Trail, Reading]:
    filling = before == "filling"
    free = readings["disk_free_band"].raw
    if not isinstance(free, int | float):  # no news of the disk is no news of its outlook
        return trail, Reading("filling" if filling else "steady")
    trail = outlook.observe(trail, now, free)
    if speed := outlook.rate(trail, filling=filling):
        facts = {"rate": size(speed * 3600), "left": clock.duration(free / speed)}
        return trail, Reading("filling", _("%(rate)s an hour, full in about %(left)s") % facts)
    # It has not recovered if it has only stopped because it is full, or the samples are too few.
    stands = free < GIB or now - trail.samples[0][0] < outlook.SHORTEST_FALL
    return trail, Reading("filling" if filling and stands else "steady")


def memory_limit() -> Reading:
    pid = scope.habitat().pid()
    use = memory.fullest(pid)
    facts = {"used": size(use.used), "limit": size(use.limit), "group": use.group}
    if use.group is None:
        cause = _("%(used)s of the machine's %(limit)s") % facts
    else:
        cause = _("%(used)s of the %(limit)s allowed to the cgroup %(group)s") % facts
    return Reading(use.used / use.limit, cause)
