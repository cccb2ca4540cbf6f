"""The built-in markers and a host's own."""

import os
import socket
import sys
from contextlib import suppress

import psutil
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from envhealth.conf import SettingError, conf, load
from envhealth.core import bands, severity
from envhealth.core.marker import Marker
from envhealth.probes.habitat import Habitat
from envhealth.servers import redis
from envhealth.servers.session import Session

MAX_CUSTOM = 50


def builtin(session: Session, habitat: Habitat) -> list[Marker]:
    return [
        Marker("hostname", _("Host"), socket.gethostname, fallback="unknown"),
        Marker("os", _("OS"), _os, fallback="unknown"),
        Marker("timezone", _("Time zone"), _time_zone, fallback="unknown"),
        Marker("hub_version", _("Version"), lambda: conf.version, fallback="unknown"),
        Marker("boot_started_at", _("Habitat started"), habitat.started_at, fallback="unknown"),
        Marker("postgres", "PostgreSQL", session.probe, severity=severity.of_service),
        Marker("redis", "Redis", redis.probe, severity=severity.of_service),
        Marker("rss_band", _("Memory (RSS)"), habitat.rss, bands.RSS, "warning"),
        Marker(
            "mcp_connected",
            _("MCP connections"),
            habitat.mcp_connected,
            severity=severity.of_connections,
            fallback="unknown",
        ),
        Marker("mcp_servers", _("MCP servers"), habitat.mcp_servers, fallback="unknown"),
        Marker("disk_free_band", _("Free disk"), _free_disk, bands.DISK, severity.of_disk),
    ]


def configured(session: Session, habitat: Habitat) -> dict[str, Marker]:
    markers = {marker.key: marker for marker in builtin(session, habitat)}
    if len(conf.markers) > MAX_CUSTOM:
        raise SettingError("MARKERS", f"has more than {MAX_CUSTOM} entries")
    for path in conf.markers:
        marker = load("MARKERS", path)
        if not isinstance(marker, Marker):
            raise SettingError("MARKERS", f"names {path!r}, which is not a Marker")
        if markers.setdefault(marker.key, marker) is not marker:
            raise SettingError("MARKERS", f"names {path!r}, whose key {marker.key!r} is taken")
    return markers


class Labels(dict[str, str]):
    """Labels in the active language. A marker that is no longer configured goes by its key."""

    def __init__(self) -> None:
        session, habitat = Session(), Habitat()
        try:
            markers = list(configured(session, habitat).values())
        except SettingError:
            markers = builtin(session, habitat)
        super().__init__({marker.key: str(marker.label) for marker in markers})

    def __missing__(self, key: str) -> str:
        return key


def _os() -> str:
    return f"{sys.platform} {os.uname().release}"


def _time_zone() -> str:
    offset = timezone.localtime(timezone=timezone.get_default_timezone()).strftime("%z")
    return f"{conf.time_zone.key} (local UTC{offset[:3]}:{offset[3:5]})"


def _free_disk() -> int | None:
    for folder in (conf.home, *conf.home.parents):
        with suppress(FileNotFoundError, NotADirectoryError):
            return psutil.disk_usage(str(folder)).free
    return None
