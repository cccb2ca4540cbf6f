"""The machine's name, OS and time zone, and the version that runs on it."""

import os
import socket
import sys
from collections.abc import Mapping

from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.fields import Value
from envhealth.core.marker import BuiltinProbe, builtin
from envhealth.core.observation import NOT_MEASURED, Observation
from envhealth.core.phrases import Label, Phrases
from envhealth.core.state import Hosts, State, Step
from envhealth.core.text import one_line

SHARED_INSTANCE_WINDOW = 3600


def hostname() -> str:
    return socket.gethostname()


def version() -> str:
    return conf.version or "not_configured"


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


def note_host(state: State, found: Mapping[str, Observation], now: int) -> State:
    hosts = with_host(state.hosts, state.markers.get(HOST.key), now)
    if isinstance(host := found.get(HOST.key, NOT_MEASURED).value, str):
        hosts = with_host(hosts, one_line(host), now)
    return replace(state, hosts=hosts)


def with_host(hosts: Hosts, host: Value | None, now: int) -> Hosts:
    """Keep the last three, each with the time at which it first appeared."""
    if host is None or (hosts and hosts[-1][0] == host):
        return hosts
    return (*hosts, (host, now))[-3:]


def alternating_hosts(hosts: Hosts, now: int) -> tuple[Value, Value] | None:
    """The two hosts, if the hostname went A, B, A within an hour: they share one instance."""
    match hosts:
        case ((first, _), (second, at), (third, _)) if (
            first == third and abs(now - at) <= SHARED_INSTANCE_WINDOW
        ):
            return first, second
    return None
