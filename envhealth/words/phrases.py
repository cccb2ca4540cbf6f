"""The built-in markers' own sentences.

They are templates for `%(label)s`, `%(name)s`, `%(value)s`, `%(cause)s` and `%(duration)s`. What a
template does not use is given after it, or in the notice's body.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from envhealth.core.marker import Phrases, Trouble
from envhealth.core.state import UNKNOWN, UNMOUNTED, Step

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

Tenses = tuple[str, str] | None  # what is, and what was


def _simple(
    trouble: Callable[[Trouble], Tenses], over: "StrOrPromise", name: "StrOrPromise" = ""
) -> Phrases:
    """For a marker that is either in trouble or not. `over` is the title when that has ended."""

    def change(step: Step) -> str | None:
        if step.level != "ok":
            tenses = trouble(Trouble(step.after, step.level))
            return tenses and tenses[0]
        return str(over) if step.incident or step.reason == "returned" else None

    return Phrases(trouble, change, name)


# The servers, and envhealth itself.


def _server(trouble: Trouble) -> Tenses:
    return _("%(label)s is unavailable"), _("%(label)s was unavailable")


def _server_change(step: Step) -> str | None:
    if step.after == "error":
        return _("%(label)s refuses writes") if step.refused else _("%(label)s is unreachable")
    if step.after != "connected":
        return _unconfigured(step)
    if step.lasted is not None:
        return _("%(label)s is back after %(duration)s")
    return _("%(label)s is back") if step.before == "error" else _("%(label)s is connected")


def _unconfigured(step: Step) -> str | None:
    return _("%(label)s is no longer configured") if step.after == "not_configured" else None


def _storage(trouble: Trouble) -> Tenses:
    now = {"read_only": _("HOME is read-only"), "no_inodes": _("HOME has run out of inodes")}
    return now.get(str(trouble.value), _("HOME cannot be written")), _("HOME could not be written")


SERVER = Phrases(_server, _server_change)
VERSION = Phrases(change=_unconfigured)
STORAGE = _simple(_storage, gettext_lazy("HOME can be written again"))
SETTINGS = _simple(
    lambda trouble: (_("A setting of envhealth is wrong"), _("A setting of envhealth was wrong")),
    gettext_lazy("The settings of envhealth are right again"),
)
INBOX = _simple(
    lambda trouble: (_("Notices cannot be delivered"), _("Notices could not be delivered")),
    gettext_lazy("Notices are delivered again"),
)
TICKS = Phrases(lambda trouble: (_("Nothing is monitored"), _("Nothing was monitored")))


# Memory and disks.


def _memory_limit(trouble: Trouble) -> Tenses:
    now = (
        _("Memory is about to run out")
        if trouble.level == "critical"
        else _("Memory is nearly full")
    )
    return now, _("Memory was nearly full")


def _kills(trouble: Trouble) -> Tenses:
    return (
        _("Processes keep being killed for lack of memory"),
        _("Processes kept being killed for lack of memory"),
    )


def _kills_change(step: Step) -> str | None:
    if step.stability == "settled" or step.incident:
        return _("Processes are no longer being killed for lack of memory")
    if step.stability or step.level != "ok":
        return _("Processes keep being killed for lack of memory")
    if not (isinstance(step.origin, int) and isinstance(step.after, int)):
        return None
    count = step.after - step.origin
    text = ngettext(
        "%d process was killed for lack of memory",
        "%d processes were killed for lack of memory",
        count,
    )
    return text % count if count > 0 else None


def _space(trouble: Trouble) -> Tenses:
    if trouble.value == UNMOUNTED:
        return _("%(name)s is no longer mounted"), _("%(name)s was not mounted")
    now = (
        _("%(name)s is almost full")
        if trouble.level == "critical"
        else _("%(name)s is low on space")
    )
    return now, _("%(name)s was low on space")


MEMORY_LIMIT = _simple(_memory_limit, gettext_lazy("Memory is no longer nearly full"))
OOM_KILLS = Phrases(_kills, _kills_change)
FREE_DISK = Phrases(_space, name=gettext_lazy("The disk"))


def of_disk_use(disk: "StrOrPromise") -> Phrases:
    return _simple(_space, gettext_lazy("%(name)s is fine again"), disk)


def of_outlook(disk: "StrOrPromise") -> Phrases:
    def filling(trouble: Trouble) -> Tenses:
        return _("%(name)s is filling"), _("%(name)s was filling")

    return _simple(filling, gettext_lazy("%(name)s is no longer filling"), disk)


# MCP servers. The cause is the names of those that are missing, if the host has given them.


def _is_one_name(cause: str) -> bool:
    return bool(cause) and not any(character in cause for character in " ,、")


def _connections(trouble: Trouble) -> Tenses:
    if _is_one_name(trouble.cause):
        return (
            _("The MCP server %(cause)s is not connected"),
            _("The MCP server %(cause)s was disconnected"),
        )
    servers, now = trouble.values.get("mcp_servers"), _("Not all MCP servers are connected")
    if isinstance(servers, int) and isinstance(trouble.value, int) and trouble.value < servers:
        missing = servers - trouble.value
        now = ngettext(
            "%(count)d of %(all)d MCP servers is not connected",
            "%(count)d of %(all)d MCP servers are not connected",
            missing,
        ) % {"count": missing, "all": servers}
    return now, _("Not all MCP servers were connected")


def _connections_change(step: Step) -> str | None:
    if not (step.incident or step.reason == "returned"):
        return None
    if _is_one_name(step.former_cause) and step.lasted is not None and step.before != step.after:
        return _("The MCP server %(cause)s is back after %(duration)s")
    return _("All MCP servers are connected again")


MCP = Phrases(_connections, _connections_change, detail=gettext_lazy("%s missing"))


# Processes.


def _process(trouble: Trouble) -> Tenses:
    return {
        "stopped": (_("%(name)s is not running"), _("%(name)s was down")),
        "suspended": (_("%(name)s is suspended"), _("%(name)s was suspended")),
        "restarted": (
            _("%(name)s has had an unplanned restart"),
            _("%(name)s had an unplanned restart"),
        ),
    }.get(str(trouble.value))


def _process_change(step: Step) -> str | None:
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
    if step.origin == "stopped":
        return (
            _("%(name)s is back")
            if step.lasted is None
            else _("%(name)s is back after %(duration)s")
        )
    if step.restarts > 1:
        return _("%(name)s has restarted %(restarts)d times")
    if step.reason == "unplanned":
        return _("%(name)s has had an unplanned restart")
    return _("%(name)s has restarted") if step.restarts else _("%(name)s has started")


def of_process(name: str) -> Phrases:
    """The habitat's own name is empty."""
    named = format_lazy(gettext_lazy("The process {}"), name)
    return Phrases(_process, _process_change, named if name else gettext_lazy("The habitat"))


RESTARTS = _simple(
    lambda trouble: (_("Restarts are frequent"), _("Restarts were frequent")),
    gettext_lazy("Restarts are no longer frequent"),
)


# Calls and jobs.


def of_calls(name: str) -> Phrases:
    def change(step: Step) -> str | None:
        if step.after != "failing":
            return _("Calls to %(name)s work again") if step.after == "ok" else None
        return _("Calls to %(name)s are still failing") if step.reason == "worsened" else None

    def failing(trouble: Trouble) -> Tenses:
        return _("Calls to %(name)s are failing"), _("Calls to %(name)s were failing")

    return Phrases(failing, change, name)


def of_job(subject: "StrOrPromise") -> Phrases:
    def trouble(trouble: Trouble) -> Tenses:
        if trouble.value == "overdue":
            return _("%(name)s is overdue"), _("%(name)s was overdue")
        return _("%(name)s is failing"), _("%(name)s was failing")

    def change(step: Step) -> str | None:
        if step.after == "ok":
            return (
                _("%(name)s runs again") if step.before == "overdue" else _("%(name)s works again")
            )
        if step.reason != "worsened":
            return None
        return (
            _("%(name)s is still overdue")
            if step.after == "overdue"
            else _("%(name)s is still failing")
        )

    return Phrases(trouble, change, subject)
