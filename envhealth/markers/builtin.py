"""The built-in markers. Each declaration has the marker's probe, bands, levels and wording."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from envhealth.core import bands
from envhealth.core.marker import DERIVED, BuiltinProbe, Label, Marker, Reading
from envhealth.core.state import INBOX, TICKS, Severity, Tracked
from envhealth.infra import redis
from envhealth.markers import machine
from envhealth.markers.calls import sentences as call_sentences
from envhealth.markers.calls.rules import REFUSED_KEY
from envhealth.markers.disks import markers as disks
from envhealth.markers.memory import cgroups
from envhealth.markers.processes import habitat
from envhealth.markers.processes import sentences as process_sentences
from envhealth.markers.processes.habitat import current_habitat
from envhealth.words import amounts, causes, phrases


def _memory_limit() -> Reading:
    uses = cgroups.uses(current_habitat().pid())
    use = max(uses, key=lambda each: each.used / each.limit)
    cause = causes.of_memory_use(use.used, use.limit, use.group)
    room = min(each.limit - each.used for each in uses)
    return Reading(use.used / use.limit, cause, room=max(0, room))


def _unconfigured(before: Any, after: Any) -> Severity:
    return "warning" if after == "not_configured" else "info"


def _fewer(before: Any, after: Any) -> Severity:
    lost = isinstance(before, int) and isinstance(after, int) and after < before
    return "warning" if lost else "info"


_marker = partial(Marker, is_builtin=True)

PROCESS = ".started_at"
CALL = ".status"
RSS = "rss_band"
# The markers that FreeAnima has too. Each has a line of its own in the prompt.
REQUIRED = (
    "hostname",
    "os",
    "timezone",
    "hub_version",
    "boot_started_at",
    "postgres",
    "redis",
    RSS,
    "mcp_connected",
    "mcp_servers",
    "disk_free_band",
)


def _process(key: str, label: Label, name: str) -> Marker:
    return _marker(
        key,
        label,
        BuiltinProbe(lambda: current_habitat().started_at(name)),
        fallback="unknown",
        level={"suspended": "critical"},
        advice=_("Start it again."),
        phrases=process_sentences.PROCESS,
        name=format_lazy(_("The process {}"), name) if name else _("The habitat"),
        is_process=True,
    )


# The tick refers to the markers that have a name here.
HOST = _marker(
    "hostname", _("Host"), BuiltinProbe(machine.hostname, is_instant=True), fallback="unknown"
)
VERSION = _marker(
    "hub_version",
    _("Version"),
    BuiltinProbe(machine.version, is_instant=True),
    fallback="unknown",
    phrases=phrases.VERSION,
)
HABITAT = _process("boot_started_at", _("Habitat"), "")
MACHINE = replace(HABITAT, label=_("Machine"), name=_("The machine"))
POSTGRES = _marker(
    "postgres",
    "PostgreSQL",
    BuiltinProbe(habitat.probe_database),
    severity=_unconfigured,
    advice=_("Check that the server runs, has disk space and accepts this login."),
    phrases=phrases.SERVER,
)
REDIS = _marker(
    "redis",
    "Redis",
    BuiltinProbe(redis.probe),
    severity=_unconfigured,
    advice=_("Check that the server runs, has memory and accepts this login."),
    phrases=phrases.SERVER,
)
MCP_CONNECTED = _marker(
    "mcp_connected",
    _("MCP connections"),
    BuiltinProbe(lambda: current_habitat().mcp_reading()),
    severity=_fewer,
    fallback="unknown",
    advice=_("Restart or reconnect what is missing."),
    phrases=phrases.MCP,
    lists_missing=True,
    follows_process=True,
)
MCP_SERVERS = _marker(
    "mcp_servers",
    _("MCP servers"),
    BuiltinProbe(lambda: current_habitat().mcp_servers()),
    fallback="unknown",
)
DISK_FREE = _marker(
    "disk_free_band",
    _("Free disk"),
    BuiltinProbe(disks.home_free),
    bands.DISK,
    learn_range=True,
    format=amounts.space_left,
    phrases=phrases.FREE_DISK,
    name=_("The disk"),
    advice=disks.FREE_SPACE,
    level={"1-2GiB": "warning", "<1GiB": "critical"},
)
MEMORY_LIMIT = _marker(
    "memory_limit_band",
    _("Memory limit in use"),
    BuiltinProbe(_memory_limit),
    bands.LIMIT,
    format=amounts.percent,
    phrases=phrases.MEMORY_LIMIT,
    follows_process=True,
    advice=_("Restart what has grown, or raise the memory limit."),
    level=bands.NEARLY_FULL,
)
RESTARTS = _marker(
    "restarts",
    _("Restarts"),
    DERIVED,
    fallback="unknown",
    level={"frequent": "warning"},
    advice=_("Find out why it keeps stopping, and fix that."),
    phrases=process_sentences.RESTARTS,
)

MARKERS = (
    HOST,
    _marker(
        "os", _("OS"), BuiltinProbe(machine.operating_system, is_instant=True), fallback="unknown"
    ),
    _marker(
        "timezone",
        _("Time zone"),
        BuiltinProbe(machine.time_zone, is_instant=True),
        fallback="unknown",
    ),
    VERSION,
    HABITAT,
    POSTGRES,
    REDIS,
    _marker(
        RSS,
        _("Memory (RSS)"),
        BuiltinProbe(lambda: current_habitat().rss()),
        bands.RSS,
        "warning",
        learn_range=True,
        format=amounts.size,
        advice=_("Look for a leak, or restart the habitat."),
        follows_process=True,
    ),
    MCP_CONNECTED,
    MCP_SERVERS,
    DISK_FREE,
    disks.outlook_marker(""),
    MEMORY_LIMIT,
    _marker(
        "home_storage",
        _("HOME storage"),
        BuiltinProbe(machine.home_storage),
        fallback="unknown",
        level=lambda value: "ok" if value == "ok" else "critical",
        advice=_("Check the mount, the free inodes and the owner of HOME."),
        phrases=phrases.STORAGE,
    ),
    RESTARTS,
)

# These are in the baseline only once they apply: after a wrong setting, on a small volume, and
# after a kill.
SETTINGS = _marker(
    "envhealth.settings",
    _("envhealth's settings"),
    DERIVED,
    level={"wrong": "warning"},
    advice=_("Run the command `check`, which says what is wrong with each."),
    phrases=phrases.SETTINGS,
    initial="ok",
)
HOME_USE = disks.use_marker("home", DERIVED)
OOM_KILLS = _marker(
    "oom_kills",
    _("Out-of-memory kills"),
    DERIVED,
    severity="warning",
    advice=_("Find the process that grows, or raise the memory limit."),
    phrases=phrases.OOM_KILLS,
    initial=0,
)
# These two are never in the baseline. They give a wording to trouble with envhealth itself.
_INBOX = _marker(
    INBOX,
    _("Inbox"),
    DERIVED,
    advice=_("Check that the database has disk space, is migrated and is not locked."),
    phrases=phrases.INBOX,
)
_TICKS = _marker(TICKS, _("Monitoring"), DERIVED, phrases=phrases.TICKS)
UNPROBED = {marker.key: marker for marker in (SETTINGS, HOME_USE, OOM_KILLS, _INBOX, _TICKS)}


def named_process(name: str) -> Marker:
    """The marker of a process that called `register_habitat(name)`."""
    return _process(name + PROCESS, name, name)


def tracked_call(name: str, known: Tracked | None = None) -> Marker:
    """The marker of a call or a job. Without `known`, as for a retired one, it could be either."""
    if known is None or known.is_job:
        return _tracked(name, "job" if known else "")
    is_refused = known.http_status in REFUSED_KEY
    return _tracked(name, "key" if is_refused else "rate" if known.http_status == 429 else "call")


@lru_cache(maxsize=256)
def _tracked(name: str, kind: str) -> Marker:
    advice = {
        "key": _("The provider refuses the key. Check that it is valid and has credit."),
        "rate": _("The provider limits the rate. Call it less often, or raise your quota."),
        "call": _("Read the error, and check the provider's status and your network."),
    }
    label = _("Calls to {name}") if kind in advice else _("Job {name}")
    return _marker(
        name + CALL,
        format_lazy(label, name=name) if kind else name,
        DERIVED,
        fallback="unknown",
        level={"failing": "warning", "overdue": "warning"},
        advice=advice.get(kind, _("Read its log, and check what starts it.")),
        has_kinds=True,
        phrases=call_sentences.CALLS if kind in advice else call_sentences.JOB,
        name=format_lazy(_("The job {name}"), name=name) if kind == "job" else name,
    )


def process_name(key: str) -> str | None:
    """The name of the process whose start this marker gives. None for any other marker."""
    if key == HABITAT.key:
        return ""
    return key.removesuffix(PROCESS) if key.endswith(PROCESS) else None
