"""The markers of memory, and their probes."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import psutil
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from envhealth.core import bands, flapping, growth
from envhealth.core.marker import DERIVED, BuiltinProbe, builtin
from envhealth.core.observation import NOT_MEASURED, Observation, as_cause
from envhealth.core.state import State, Trend
from envhealth.markers.memory import cgroups, rules, sentences
from envhealth.markers.scope import current_habitat
from envhealth.words import amounts


class _Size(Observation, frozen=True):
    largest: str = ""  # the process that uses the most


class _Share(Observation, frozen=True):
    room: int = 0  # the bytes that are left under the nearest limit


def _probe_size() -> Observation:
    habitat = current_habitat()
    if habitat.process_state() == "unknown":
        return NOT_MEASURED
    if members := habitat.members():
        total, largest = total_memory(members)
        return _Size(total, largest=largest)
    return Observation(0) if habitat.is_down() else NOT_MEASURED


def total_memory(members: Collection[int]) -> tuple[int, str]:
    """The memory of these processes, and the name of the largest.

    A page that several of them share counts once, where the system can tell.
    """
    sizes = {}
    for pid in members:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sizes[process] = process.memory_info().rss
            if len(members) > 1 and psutil.LINUX:  # this is slower, and denied to other users
                sizes[process] = process.memory_full_info().pss
    with suppress(psutil.Error, ValueError):
        largest = max(sizes, key=sizes.__getitem__)
        return sum(sizes.values()), f"{largest.name()}, pid {largest.pid}"
    return sum(sizes.values()), ""


def _probe_limit() -> Observation:
    uses = cgroups.uses(current_habitat().pid())
    use = max(uses, key=lambda each: each.used / each.limit)
    room = min(each.limit - each.used for each in uses)
    cause = sentences.of_use(use.used, use.limit, use.group)
    return _Share(use.used / use.limit, cause, lasting_cause="", room=max(0, room))


RSS = builtin(
    "rss_band",
    _("Memory (RSS)"),
    BuiltinProbe(_probe_size),
    bands=rules.MemoryBands(),
    severity="warning",
    learn_range=True,
    format=amounts.size,
    advice=_("Look for a leak, or restart the habitat."),
    follows_process=True,
)
LIMIT = builtin(
    "memory_limit_band",
    _("Memory limit in use"),
    BuiltinProbe(_probe_limit),
    bands=bands.of_share(margin=0.05),
    level=bands.NEARLY_FULL,
    format=amounts.percent,
    advice=_("Restart what has grown, or raise the memory limit."),
    phrases=sentences.LIMIT,
    follows_process=True,
)
# It joins the baseline at the first kill.
KILLS = builtin(
    "oom_kills",
    _("Out-of-memory kills"),
    DERIVED,
    severity="warning",
    advice=_("Find the process that grows, or raise the memory limit."),
    phrases=sentences.KILLS,
    initial=0,
)


def kills(state: State, now: int) -> dict[str, Observation]:
    if not state.observed.oom_kills:
        return {}
    # While the count is unstable its changes are not reported, so it becomes a condition.
    flap = state.flaps.get(KILLS.key)
    goes_on = flap is not None and flap.unstable and not flapping.has_settled(flap, now)
    return {KILLS.key: Observation(state.observed.oom_kills, level="warning" if goes_on else "ok")}


def explain_growth(
    trends: Mapping[str, Trend], found: Mapping[str, Observation], now: int
) -> dict[str, Observation]:
    """While memory grows, add the largest process and a forecast to its cause."""
    size, limit = found.get(RSS.key, NOT_MEASURED), found.get(LIMIT.key)
    if size.level == "ok":
        return {}
    largest = size.largest if isinstance(size, _Size) else ""
    room = limit.room if isinstance(limit, _Share) else 0
    full_at = rules.full_at(room, growth.rate(trends[RSS.key]), now)
    cause, lasting = sentences.of_growth(size.cause, largest, full_at)
    return {RSS.key: replace(size, cause=as_cause(cause), lasting_cause=as_cause(lasting))}
