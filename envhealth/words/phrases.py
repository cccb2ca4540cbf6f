"""The built-in markers' own sentences.

They are templates for `%(label)s`, `%(name)s`, `%(value)s`, `%(cause)s` and `%(duration)s`. What a
template does not use is given after it, or in the notice's body.
"""

from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from envhealth.core.marker import Label, Phrases, Tenses, Trouble
from envhealth.core.state import UNKNOWN, Step


def _phrases(now: Label, was: Label, over: Label = "", **special: Label | Tenses) -> Phrases:
    """`over` is the title when it has ended. `special` has other words for a value or a level."""

    def trouble(found: Trouble) -> Tenses:
        words = special.get(str(found.value)) or special.get(found.level, now)
        return words if isinstance(words, tuple) else (words, was)

    def change(step: Step) -> Label | None:
        if step.level != "ok":
            return trouble(Trouble(step.after, step.level))[0]
        return over if step.incident or step.reason == "returned" else None

    return Phrases(trouble, change)


# The servers, and envhealth itself.


def _server_change(step: Step) -> Label | None:
    if step.after == "error":
        return _("%(label)s refuses writes") if step.refused else _("%(label)s is unreachable")
    if step.after != "connected":
        return _unconfigured(step)
    if step.lasted is not None:
        return _("%(label)s is back after %(duration)s")
    return _("%(label)s is back") if step.before == "error" else _("%(label)s is connected")


def _unconfigured(step: Step) -> Label | None:
    return _("%(label)s is no longer configured") if step.after == "not_configured" else None


SERVER = Phrases(
    lambda trouble: (_("%(label)s is unavailable"), _("%(label)s was unavailable")), _server_change
)
VERSION = Phrases(change=_unconfigured)
STORAGE = _phrases(
    _("HOME cannot be written"),
    _("HOME could not be written"),
    _("HOME can be written again"),
    read_only=_("HOME is read-only"),
    no_inodes=_("HOME has run out of inodes"),
)
SETTINGS = _phrases(
    _("A setting of envhealth is wrong"),
    _("A setting of envhealth was wrong"),
    _("The settings of envhealth are right again"),
)
INBOX = _phrases(
    _("Notices cannot be delivered"),
    _("Notices could not be delivered"),
    _("Notices are delivered again"),
)
TICKS = _phrases(_("Nothing is monitored"), _("Nothing was monitored"))


# Memory and disks.

_KILLS = (
    _("Processes keep being killed for lack of memory"),
    _("Processes kept being killed for lack of memory"),
)


def _kills_change(step: Step) -> Label | None:
    if step.stability == "settled" or step.incident:
        return _("Processes are no longer being killed for lack of memory")
    if step.stability or step.level != "ok":
        return _KILLS[0]
    if not (isinstance(step.origin, int) and isinstance(step.after, int)):
        return None
    count = step.after - step.origin
    text = ngettext(
        "%d process was killed for lack of memory",
        "%d processes were killed for lack of memory",
        count,
    )
    return text % count if count > 0 else None


OOM_KILLS = Phrases(lambda trouble: _KILLS, _kills_change)
MEMORY_LIMIT = _phrases(
    _("Memory is nearly full"),
    _("Memory was nearly full"),
    _("Memory is no longer nearly full"),
    critical=_("Memory is about to run out"),
)
DISK_USE = _phrases(
    _("%(name)s is low on space"),
    _("%(name)s was low on space"),
    _("%(name)s is fine again"),
    critical=_("%(name)s is almost full"),
    unmounted=(_("%(name)s is no longer mounted"), _("%(name)s was not mounted")),
)
FREE_DISK = Phrases(DISK_USE.trouble)
OUTLOOK = _phrases(
    _("%(name)s is filling"), _("%(name)s was filling"), _("%(name)s is no longer filling")
)


# MCP servers. The cause is the names of those that are missing, if the host has given them.


def is_one_name(cause: str) -> bool:
    return bool(cause) and not any(character in cause for character in " ,、")


def _connections(trouble: Trouble) -> Tenses:
    if is_one_name(trouble.cause):
        now = _("The MCP server %(cause)s is not connected")
        return now, _("The MCP server %(cause)s was disconnected")
    servers, was = trouble.values.get("mcp_servers"), _("Not all MCP servers were connected")
    if isinstance(servers, int) and isinstance(trouble.value, int) and trouble.value < servers:
        missing = servers - trouble.value
        counted = ngettext(
            "%(count)d of %(all)d MCP servers is not connected",
            "%(count)d of %(all)d MCP servers are not connected",
            missing,
        )
        return counted % {"count": missing, "all": servers}, was
    return _("Not all MCP servers are connected"), was


def _connections_change(step: Step) -> Label | None:
    if not (step.incident or step.reason == "returned"):
        return None
    if is_one_name(step.former_cause) and step.lasted is not None and step.before != step.after:
        return _("The MCP server %(cause)s is back after %(duration)s")
    return _("All MCP servers are connected again")


MCP = Phrases(_connections, _connections_change, detail=_("%s missing"))


# Processes.

_PROCESS: dict[object, Tenses] = {
    "stopped": (_("%(name)s is not running"), _("%(name)s was down")),
    "suspended": (_("%(name)s is suspended"), _("%(name)s was suspended")),
    "restarted": (
        _("%(name)s has had an unplanned restart"),
        _("%(name)s had an unplanned restart"),
    ),
}


def _process_change(step: Step) -> Label | None:
    if step.after == "suspended":
        return _("%(name)s is suspended")
    if step.stability == "unstable":
        if step.after == "stopped":
            return _("%(name)s keeps restarting, and is stopped now")
        return _("%(name)s keeps restarting")
    if step.after == "stopped":
        return _("%(name)s has stopped")
    if step.stability == "settled":
        return _("%(name)s is running steadily again")
    if step.after == UNKNOWN:
        return None
    if step.origin == "suspended" and not step.restarts:
        return _("%(name)s has resumed")
    if step.origin == "stopped" and step.lasted is not None:
        return _("%(name)s is back after %(duration)s")
    if step.origin == "stopped":
        return _("%(name)s is back")
    if step.restarts > 1:
        return _("%(name)s has restarted %(restarts)d times")
    if step.reason == "unplanned":
        return _("%(name)s has had an unplanned restart")
    return _("%(name)s has restarted") if step.restarts else _("%(name)s has started")


PROCESS = Phrases(lambda trouble: _PROCESS.get(trouble.value), _process_change)
RESTARTS = _phrases(
    _("Restarts are frequent"), _("Restarts were frequent"), _("Restarts are no longer frequent")
)


# Calls and jobs.


def _calls_change(step: Step) -> Label | None:
    if step.after != "failing":
        return _("Calls to %(name)s work again") if step.after == "ok" else None
    return _("Calls to %(name)s are still failing") if step.reason == "worsened" else None


def _job(trouble: Trouble) -> Tenses:
    if trouble.value == "overdue":
        return _("%(name)s is overdue"), _("%(name)s was overdue")
    return _("%(name)s is failing"), _("%(name)s was failing")


def _job_change(step: Step) -> Label | None:
    if step.after == "ok":
        # A new schedule, or the end of a long run, also ends that.
        was_overdue = step.before == "overdue"
        return _("%(name)s is no longer overdue") if was_overdue else _("%(name)s works again")
    if step.reason == "worsened" and step.after == "overdue":
        return _("%(name)s is still overdue")
    return _("%(name)s is still failing") if step.reason == "worsened" else None


CALLS = Phrases(
    lambda trouble: (_("Calls to %(name)s are failing"), _("Calls to %(name)s were failing")),
    _calls_change,
)
JOB = Phrases(_job, _job_change)
