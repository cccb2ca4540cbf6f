"""The built-in markers. Each declaration holds all that is known of its marker."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core import bands, outlook
from envhealth.core.bands import GIB
from envhealth.core.marker import Marker, Phrases, Reading
from envhealth.core.state import Severity, Trail, Value
from envhealth.infra import clock, redis
from envhealth.markers import habitat, memory, phrases, system
from envhealth.markers.habitat import current_habitat
from envhealth.markers.phrases import size


def _disk_outlook(
    trail: Trail, readings: Mapping[str, Reading], before: Value, now: int
) -> tuple[Trail, Reading]:
    filling = before == "filling"
    free = readings["disk_free_band"].raw
    if not isinstance(free, int | float):  # no news of the disk is no news of its outlook
        return trail, Reading("filling" if filling else "steady")
    trail = outlook.observe(trail, now, free)
    if speed := outlook.rate(trail, filling=filling):
        facts = {"rate": size(speed * 3600), "left": clock.duration(free / speed)}
        return trail, Reading(
            "filling", gettext("%(rate)s an hour, full in about %(left)s") % facts
        )
    # It has not recovered if it has only stopped because it is full, or the samples are too few.
    stands = free < GIB or now - trail.samples[0][0] < outlook.SHORTEST_FALL
    return trail, Reading("filling" if filling and stands else "steady")


def _memory_limit() -> Reading:
    pid = current_habitat().pid()
    use = memory.fullest(pid)
    facts = {"used": size(use.used), "limit": size(use.limit), "group": use.group}
    if use.group is None:
        cause = gettext("%(used)s of the machine's %(limit)s") % facts
    else:
        cause = gettext("%(used)s of the %(limit)s allowed to the cgroup %(group)s") % facts
    return Reading(use.used / use.limit, cause)


def _unconfigured(before: Any, after: Any) -> Severity:
    return "warning" if after == "not_configured" else "info"


def _fewer(before: Any, after: Any) -> Severity:
    lost = isinstance(before, int) and isinstance(after, int) and after < before
    return "warning" if lost else "info"


# The tick needs these three by name: to sign a push, and to leave a server alone that is down.
HOST = Marker("hostname", _("Host"), system.hostname, fallback="unknown")
POSTGRES = Marker(
    "postgres",
    "PostgreSQL",
    habitat.probe_database,
    severity=_unconfigured,
    phrases=Phrases(phrases.server),
)
REDIS = Marker(
    "redis", "Redis", redis.probe, severity=_unconfigured, phrases=Phrases(phrases.server)
)

MARKERS = (
    HOST,
    Marker("os", _("OS"), system.operating_system, fallback="unknown"),
    Marker("timezone", _("Time zone"), system.time_zone, fallback="unknown"),
    Marker("hub_version", _("Version"), system.version, fallback="unknown"),
    Marker(
        "boot_started_at",
        _("Habitat started"),
        lambda: current_habitat().started_at(),
        fallback="unknown",
        phrases=Phrases(phrases.habitat),
        quiet_in_dev=True,
    ),
    POSTGRES,
    REDIS,
    Marker(
        "rss_band",
        _("Memory (RSS)"),
        lambda: current_habitat().rss(),
        bands.RSS,
        "warning",
        learn_range=True,
        phrases=Phrases(reading=phrases.size, range=phrases.memory_range),
    ),
    Marker(
        "mcp_connected",
        _("MCP connections"),
        lambda: current_habitat().mcp_connected(),
        severity=_fewer,
        fallback="unknown",
    ),
    Marker(
        "mcp_servers", _("MCP servers"), lambda: current_habitat().mcp_servers(), fallback="unknown"
    ),
    Marker(
        "disk_free_band",
        _("Free disk"),
        system.disk_free,
        bands.DISK,
        learn_range=True,
        worst_levels=("critical", "warning"),
        phrases=Phrases(reading=phrases.space_left),
    ),
    Marker(
        "disk_outlook",
        _("Disk outlook"),
        system.no_reading,
        fallback="unknown",
        level=lambda value: "warning" if value == "filling" else "ok",
        phrases=Phrases(phrases.outlook),
        forecast=_disk_outlook,
    ),
    Marker(
        "memory_limit_band",
        _("Memory limit in use"),
        _memory_limit,
        bands.LIMIT,
        worst_levels=("critical", "warning"),
        phrases=Phrases(reading=phrases.percent),
    ),
    Marker(
        "home_storage",
        _("HOME storage"),
        system.home_storage,
        fallback="unknown",
        level=lambda value: "ok" if value == "ok" else "critical",
        phrases=Phrases(phrases.storage),
    ),
)

PROCESS = ".started_at"


def named_process(name: str) -> Marker:
    """For a process that has registered under a name."""
    return Marker(
        name + PROCESS,
        format_lazy(_("{name} started"), name=name),
        lambda: current_habitat().started_at(name),
        fallback="unknown",
        phrases=Phrases(partial(phrases.process, name=name)),
        quiet_in_dev=True,
    )
