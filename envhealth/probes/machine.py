"""What the machine and Django say of themselves."""

import os
import sys

from django.utils import timezone

from envhealth.conf import conf


def system() -> str:
    return f"{sys.platform} {os.uname().release}"


def time_zone() -> str:
    offset = timezone.localtime(timezone=timezone.get_default_timezone()).strftime("%z")
    return f"{conf.time_zone.key} (local UTC{offset[:3]}:{offset[3:5]})"
