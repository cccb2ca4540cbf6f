"""What the machine and Django say of themselves."""

import os
import socket
import sys

from django.utils import timezone

from envhealth.conf import conf


def hostname() -> str:
    return socket.gethostname()


def version() -> str:
    return conf.version


def nothing() -> None:
    """For a marker that is drawn from the readings of others."""


def system() -> str:
    return f"{sys.platform} {os.uname().release}"


def time_zone() -> str:
    offset = timezone.localtime(timezone=timezone.get_default_timezone()).strftime("%z")
    return f"{conf.time_zone.key} (local UTC{offset[:3]}:{offset[3:5]})"


# These cannot hang, so they need no thread.
INSTANT = (hostname, version, nothing, system, time_zone)
