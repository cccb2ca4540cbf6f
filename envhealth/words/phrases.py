"""The built-in markers' own sentences.

They are templates for `%(label)s`, `%(name)s`, `%(value)s`, `%(cause)s` and `%(duration)s`. What a
template does not use is given after it, or in the notice's body.
"""

from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from envhealth.core.marker import Label, Phrases, Tenses, Trouble
from envhealth.core.state import Step


def trouble_phrases(now: Label, was: Label, over: Label = "", **special: Label | Tenses) -> Phrases:
    """`over` is the title when it has ended. `special` has other words for a value or a level."""

    def trouble(found: Trouble) -> Tenses:
        words = special.get(str(found.value)) or special.get(found.level, now)
        return words if isinstance(words, tuple) else (words, was)

    def change(step: Step) -> Label | None:
        if step.level != "ok":
            return trouble(Trouble(step.after, step.level))[0]
        return over if step.incident or step.reason == "returned" else None

    return Phrases(trouble, change)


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
STORAGE = trouble_phrases(
    _("HOME cannot be written"),
    _("HOME could not be written"),
    _("HOME can be written again"),
    read_only=_("HOME is read-only"),
    no_inodes=_("HOME has run out of inodes"),
)
SETTINGS = trouble_phrases(
    _("A setting of envhealth is wrong"),
    _("A setting of envhealth was wrong"),
    _("The settings of envhealth are right again"),
)
INBOX = trouble_phrases(
    _("Notices cannot be delivered"),
    _("Notices could not be delivered"),
    _("Notices are delivered again"),
)
TICKS = trouble_phrases(_("Nothing is monitored"), _("Nothing was monitored"))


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
MEMORY_LIMIT = trouble_phrases(
    _("Memory is nearly full"),
    _("Memory was nearly full"),
    _("Memory is no longer nearly full"),
    critical=_("Memory is about to run out"),
)
DISK_USE = trouble_phrases(
    _("%(name)s is low on space"),
    _("%(name)s was low on space"),
    _("%(name)s is fine again"),
    critical=_("%(name)s is almost full"),
    unmounted=(_("%(name)s is no longer mounted"), _("%(name)s was not mounted")),
)
FREE_DISK = Phrases(DISK_USE.trouble)
OUTLOOK = trouble_phrases(
    _("%(name)s is filling"), _("%(name)s was filling"), _("%(name)s is no longer filling")
)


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
