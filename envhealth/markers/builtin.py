"""The built-in markers. Each declaration holds all that is known of its marker."""

from functools import partial
from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from envhealth.core import bands
from envhealth.core.marker import Marker, Phrases
from envhealth.core.severity import Severity
from envhealth.infra import redis
from envhealth.markers import phrases, system, trends
from envhealth.probes import disk, scope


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
    scope.probe_database,
    severity=_unconfigured,
    phrases=Phrases(phrases.server),
)
REDIS = Marker(
    "redis", "Redis", redis.probe, severity=_unconfigured, phrases=Phrases(phrases.server)
)

MARKERS = (
    HOST,
    Marker("os", _("OS"), system.system, fallback="unknown"),
    Marker("timezone", _("Time zone"), system.time_zone, fallback="unknown"),
    Marker("hub_version", _("Version"), system.version, fallback="unknown"),
    Marker(
        "boot_started_at",
        _("Habitat started"),
        lambda: scope.habitat().started_at(),
        fallback="unknown",
        phrases=Phrases(phrases.habitat),
        quiet_in_dev=True,
    ),
    POSTGRES,
    REDIS,
    Marker(
        "rss_band",
        _("Memory (RSS)"),
        lambda: scope.habitat().rss(),
        bands.RSS,
        "warning",
        learn_range=True,
        phrases=Phrases(reading=phrases.size, range=phrases.memory_range),
    ),
    Marker(
        "mcp_connected",
        _("MCP connections"),
        lambda: scope.habitat().mcp_connected(),
        severity=_fewer,
        fallback="unknown",
    ),
    Marker(
        "mcp_servers", _("MCP servers"), lambda: scope.habitat().mcp_servers(), fallback="unknown"
    ),
    Marker(
        "disk_free_band",
        _("Free disk"),
        disk.free,
        bands.DISK,
        learn_range=True,
        worst_levels=("critical", "warning"),
        phrases=Phrases(reading=phrases.space_left),
    ),
    Marker(
        "disk_outlook",
        _("Disk outlook"),
        system.nothing,
        fallback="unknown",
        level=lambda value: "warning" if value == "filling" else "ok",
        phrases=Phrases(phrases.outlook),
        forecast=trends.disk_outlook,
    ),
    Marker(
        "memory_limit_band",
        _("Memory limit in use"),
        trends.memory_limit,
        bands.LIMIT,
        worst_levels=("critical", "warning"),
        phrases=Phrases(reading=phrases.percent),
    ),
    Marker(
        "home_storage",
        _("HOME storage"),
        disk.storage,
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
        lambda: scope.habitat().started_at(name),
        fallback="unknown",
        phrases=Phrases(partial(phrases.process, name=name)),
        quiet_in_dev=True,
    )
