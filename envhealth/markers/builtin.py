"""The built-in markers. Each declaration holds all that is known of its marker."""

import socket

from django.utils.translation import gettext_lazy as _

from envhealth.conf import conf
from envhealth.core import bands, severity
from envhealth.core.marker import Marker
from envhealth.probes import disk, machine, scope
from envhealth.servers import redis

MARKERS = (
    Marker("hostname", _("Host"), socket.gethostname, fallback="unknown"),
    Marker("os", _("OS"), machine.system, fallback="unknown"),
    Marker("timezone", _("Time zone"), machine.time_zone, fallback="unknown"),
    Marker("hub_version", _("Version"), lambda: conf.version, fallback="unknown"),
    Marker(
        "boot_started_at",
        _("Habitat started"),
        lambda: scope.habitat().started_at(),
        fallback="unknown",
    ),
    Marker("postgres", "PostgreSQL", scope.probe_database, severity=severity.of_service),
    Marker("redis", "Redis", redis.probe, severity=severity.of_service),
    Marker("rss_band", _("Memory (RSS)"), lambda: scope.habitat().rss(), bands.RSS, "warning"),
    Marker(
        "mcp_connected",
        _("MCP connections"),
        lambda: scope.habitat().mcp_connected(),
        severity=severity.of_connections,
        fallback="unknown",
    ),
    Marker(
        "mcp_servers", _("MCP servers"), lambda: scope.habitat().mcp_servers(), fallback="unknown"
    ),
    Marker("disk_free_band", _("Free disk"), disk.free, bands.DISK, severity.of_disk),
)
