"""The machine's name, OS and time zone, and the version that runs on it."""

import os
import socket
import sys

from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.lives import Life
from envhealth.core.marker import BuiltinProbe, builtin
from envhealth.core.observation import Observation
from envhealth.core.phrases import Label, Phrases
from envhealth.core.state import Step


def hostname() -> str:
    return socket.gethostname()


def version() -> str:
    return conf.version or "not_configured"


def version_of(habitat: Life | None, found: object) -> object:
    """The ready site's version is envhealth's own, and says nothing of a command that it runs."""
    if habitat and habitat.is_command and conf.is_default_version and found == conf.version:
        return habitat.version or "not_configured"
    return found


def observe_version(habitat: Life | None, found: Observation, before: object) -> Observation:
    """It is no news that the site's own version comes or goes when a command does."""
    value = version_of(habitat, found.value)
    is_silent = conf.is_default_version and {before, value} == {conf.version, "not_configured"}
    return replace(found, value=value, is_silent=is_silent)


def operating_system() -> str:
    return f"{sys.platform} {os.uname().release}"


def time_zone() -> str:
    offset = timezone.localtime(timezone=timezone.get_default_timezone()).strftime("%z")
    return f"{conf.time_zone.key} (local UTC{offset[:3]}:{offset[3:5]})"


def title_if_unconfigured(step: Step) -> Label | None:
    if step.after == "not_configured" and step.event in ("moved", "ended"):
        return _("%(label)s is no longer configured")
    return None


HOST = builtin("hostname", _("Host"), BuiltinProbe(hostname, is_instant=True))
OS = builtin("os", _("OS"), BuiltinProbe(operating_system, is_instant=True))
TIME_ZONE = builtin("timezone", _("Time zone"), BuiltinProbe(time_zone, is_instant=True))
VERSION = builtin(
    "hub_version",
    _("Version"),
    BuiltinProbe(version, is_instant=True),
    phrases=Phrases(title=title_if_unconfigured),
)
