"""MCP connections. The habitat reports its counts to a file in HOME, and the tick reads them."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext
from msgspec import Struct
from msgspec.structs import replace

from envhealth.conf import SettingError, conf
from envhealth.core.fields import Value
from envhealth.core.lives import Identity, Life
from envhealth.core.marker import BuiltinProbe, Marker, builtin
from envhealth.core.observation import NOT_MEASURED, Observation, naming
from envhealth.core.phrases import Label, Phrases, Tenses, Trouble
from envhealth.core.state import Severity, State, Step
from envhealth.core.text import one_line
from envhealth.infra import files, validate
from envhealth.infra.errors import describe, mask
from envhealth.markers.processes import system
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.markers import HABITAT
from envhealth.markers.processes.system import INTERPRETER
from envhealth.markers.scope import current_habitat

FILE = "env-health-mcp"
MAX_COUNT = 1_000_000
MAX_NAMES = 20

logger = logging.getLogger("envhealth")


class McpCounts(Struct, frozen=True):
    connected: int
    servers: int
    habitat: Identity | None  # None until a tick finds out whose they are
    interpreter: str = ""
    missing: tuple[str, ...] = ()  # the names of those that are not connected


def read() -> McpCounts | None:
    return files.read_record(FILE, McpCounts)


def write(counts: McpCounts) -> None:
    files.write_record(FILE, counts)


def forget_connections() -> None:
    """After `os.execv`. Counts that the new program has reported already are kept."""
    if (counts := read()) and counts.interpreter != INTERPRETER:
        write(replace(counts, connected=0, missing=()))


def report_mcp(connected: int, servers: int, *, missing: Iterable[str] = ()) -> bool:
    """Store how many MCP servers are connected, and which are not. Return whether that worked."""
    validate.whole_number("connected", connected, MAX_COUNT)
    validate.whole_number("servers", servers, MAX_COUNT)
    listed = validate.one_or_more("missing", missing)
    names = [mask(one_line(validate.text("missing", name, 100))) for name in listed]
    try:
        files.claim()
        state = Habitat().process_state()
        if isinstance(state, Life):
            owner: Identity | None = state.identity
        else:  # it has reported before it registers, or before it writes its pid file
            owner = None if conf.pidfile else system.identify(system.root_pid())
        missing = tuple(sorted(set(names))[:MAX_NAMES])
        write(McpCounts(connected, servers, owner, INTERPRETER, missing))
    except (OSError, psutil.Error, SettingError) as error:
        logger.warning("Cannot store the MCP counts in HOME: %s", describe(error))
        return False
    return True


def connections(habitat: Habitat) -> Observation:
    """The count, with the names of the servers that are missing from it."""
    state, report = habitat.process_state(), read()
    if report is None or state == "stopped":
        return Observation(0)
    if isinstance(state, Life):
        if report.habitat is None and habitat.remembers:
            with suppress(OSError):
                write(replace(report, habitat=state.identity))
        if report.habitat not in (None, state.identity):
            return Observation(0)  # connections do not outlive the process that held them
    if report.connected >= report.servers:
        return Observation(report.connected)
    return Observation(report.connected, naming(report.missing), missing=report.missing)


def _count_servers() -> int:
    report = read()
    return report.servers if report else 0


def judge(
    state: State, found: Mapping[str, Observation], markers: Mapping[str, Marker]
) -> dict[str, Observation]:
    """Fewer connections than servers are a warning, unless the habitat is stopped."""
    key = CONNECTED.key
    if key not in found:
        return {}
    observed, servers = found[key], found.get(SERVERS.key, NOT_MEASURED).value
    connected = observed.value
    is_short = isinstance(connected, int) and isinstance(servers, int) and connected < servers
    if is_short and markers[key].level is None:
        if found.get(HABITAT.key, NOT_MEASURED).value == "stopped":
            observed = replace(observed, cause="", missing=(), is_side_effect=True)
        else:
            observed = replace(observed, level="warning")

    # What drops to 0 with a stop, and comes back with the start, is not changing by itself.
    is_back = state.markers.get(key) == 0 and not state.marker_state(key).condition
    if observed.is_side_effect or is_back:
        keeps_restarting = any(other in state.observed.processes for other in state.unstable)
        observed = replace(observed, flapping="inherited" if keeps_restarting else "exempt")
    return {key: observed}


def _severity(before: Value, after: Value) -> Severity:
    is_lost = isinstance(before, int) and isinstance(after, int) and after < before
    return "warning" if is_lost else "info"


def _trouble(trouble: Trouble) -> Tenses:
    if len(trouble.missing) == 1:
        now = _("The MCP server %(missing)s is not connected")
        return now, _("The MCP server %(missing)s was disconnected")
    servers, was = trouble.values.get(SERVERS.key), _("Not all MCP servers were connected")
    if isinstance(servers, int) and isinstance(trouble.value, int) and trouble.value < servers:
        missing = servers - trouble.value
        counted = ngettext(
            "%(count)d of %(all)d MCP servers is not connected",
            "%(count)d of %(all)d MCP servers are not connected",
            missing,
        )
        return counted % {"count": missing, "all": servers}, was
    return _("Not all MCP servers are connected"), was


def _title(step: Step) -> Label | None:
    is_one = len(step.missing) == 1
    if step.event == "unstable" and is_one:
        return _("The MCP server %(missing)s keeps disconnecting")
    if not step.ends_trouble:
        return None
    if is_one and step.lasted is not None and step.before != step.after:
        return _("The MCP server %(missing)s is back after %(duration)s")
    return _("All MCP servers are connected again")


CONNECTED = builtin(
    "mcp_connected",
    _("MCP connections"),
    BuiltinProbe(lambda: connections(current_habitat())),
    severity=_severity,
    advice=_("Restart or reconnect what is missing."),
    phrases=Phrases(_trouble, _title),
    fewer_is_worse=True,
    follows_process=True,
)
SERVERS = builtin("mcp_servers", _("MCP servers"), BuiltinProbe(_count_servers))
