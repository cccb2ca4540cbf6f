"""The built-in markers. Each declaration has the marker's probe, bands, levels and wording."""

from collections.abc import Mapping
from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core import bands, outlook
from envhealth.core.bands import GIB
from envhealth.core.marker import Marker, Phrases, Reading
from envhealth.core.state import INBOX, TICKS, DiskSamples, Severity, Value
from envhealth.infra import clock, redis
from envhealth.markers import habitat, memory, phrases, system
from envhealth.markers.habitat import current_habitat
from envhealth.markers.phrases import size


def _disk_outlook(
    disk_samples: DiskSamples, readings: Mapping[str, Reading], before: Value, now: int
) -> tuple[DiskSamples, Reading]:
    filling = before == "filling"
    free = readings["disk_free_band"].raw
    if not isinstance(free, int | float):  # the disk could not be read, so keep the outlook
        return disk_samples, Reading("filling" if filling else "steady")
    disk_samples = outlook.observe(disk_samples, now, free)
    if speed := outlook.rate(disk_samples, filling=filling):
        facts = {"rate": size(speed * 3600), "left": clock.duration(free / speed)}
        return disk_samples, Reading(
            "filling", gettext("%(rate)s an hour, full in about %(left)s") % facts
        )
    # Stay `filling` if the fall stopped only because the disk is full, or there are too few
    # samples.
    stands = free < GIB or now - disk_samples.samples[0][0] < outlook.SHORTEST_FALL
    return disk_samples, Reading("filling" if filling and stands else "steady")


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


# The tick refers to these three: to name the sender of a push, and to skip a server that is down.
HOST = Marker("hostname", _("Host"), system.hostname, fallback="unknown")
POSTGRES = Marker(
    "postgres",
    "PostgreSQL",
    habitat.probe_database,
    severity=_unconfigured,
    phrases=phrases.SERVER,
)
REDIS = Marker("redis", "Redis", redis.probe, severity=_unconfigured, phrases=phrases.SERVER)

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
        phrases=phrases.of_process(""),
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
        phrases=phrases.OUTLOOK,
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
        phrases=phrases.STORAGE,
    ),
)

# Trouble with envhealth itself. These are never probed, and only give their incidents a wording.
OWN_TROUBLE = {
    INBOX: Marker(INBOX, _("Inbox"), system.no_reading, phrases=phrases.INBOX),
    TICKS: Marker(TICKS, _("Monitoring"), system.no_reading, phrases=phrases.TICKS),
}

PROCESS = ".started_at"


def named_process(name: str) -> Marker:
    """The marker of a process that called `register_habitat(name)`."""
    return Marker(
        name + PROCESS,
        format_lazy(_("{name} started"), name=name),
        lambda: current_habitat().started_at(name),
        fallback="unknown",
        phrases=phrases.of_process(name),
        quiet_in_dev=True,
    )


def process_name(key: str) -> str | None:
    """The name of the process whose start this marker gives. None for any other marker."""
    if key == "boot_started_at":
        return ""
    return key.removesuffix(PROCESS) if key.endswith(PROCESS) else None
