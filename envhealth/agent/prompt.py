"""The system prompt and its sections. With a conversation key, the text is frozen until 02:00."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from django.core.exceptions import SynchronousOnlyOperation
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.activity import panel
from envhealth.agent import snapshots
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import ConversationKey, Facts, Part
from envhealth.conf import SettingError, conf, load
from envhealth.core.text import storable
from envhealth.infra import clock, validate
from envhealth.infra.db import optional_query, savepoints
from envhealth.infra.errors import describe
from envhealth.markers import wording
from envhealth.store.status import Status, read_status

BASELINE = "env-health-baseline"
ACTIVITY = "user-activity-stats"

logger = logging.getLogger("envhealth")


class Content(NamedTuple):
    text: str
    final: bool = True  # False for a placeholder, which is not frozen
    facts: Facts | None = None


@dataclass(frozen=True)
class Section:
    id: str
    order: int
    source: Callable[[], Content]

    def build(self) -> Part:
        try:
            with translation.override(conf.language):
                text, final, facts = self.source()
        except SynchronousOnlyOperation:
            raise
        except Exception as error:
            logger.warning("The prompt section %s is left out: %s", self.id, describe(error))
            return Part(self.order, self.id, "", final=False)
        return Part(self.order, self.id, storable(text).strip(), final, facts)


def system_prompt(conversation: ConversationKey = None) -> str:
    """All sections in order. For one conversation, the text stays the same until 02:00."""
    return _prompt(conversation)


def env_health_baseline(conversation: ConversationKey = None) -> str:
    return _prompt(conversation, only=BASELINE)


def user_activity_stats(conversation: ConversationKey = None) -> str:
    return _prompt(conversation, only=ACTIVITY)


def _prompt(conversation: ConversationKey, *, only: str | None = None) -> str:
    key, day = snapshots.key_of(conversation), clock.prompt_day()
    # Reading a frozen prompt needs no Redis, only to know whether the database is reachable.
    stored = frozen_parts(key, day, read_status(local_only=True)) if key else None
    if stored and all(part.final for part in stored):
        return join_parts(stored, only)

    status = read_status(or_history=True)
    fresh = build_missing(stored, status, only=only if stored is None else None, writes=True)
    if stored == [] or (stored and any(part.final for part in fresh)):
        new = not stored
        stored = optional_query(
            "freeze a prompt", lambda: snapshots.freeze(key, day, fresh, new=new), stored
        )
    return join_parts([*fresh, *(stored or [])], only)


def frozen_parts(key: str, day: date, status: Status) -> list[Part] | None:
    """The conversation's stored sections, or None if the database cannot be read."""
    if status.database_unreachable:
        return None
    return optional_query("read a frozen prompt", lambda: snapshots.load(key, day), None)


def build_missing(
    stored: list[Part] | None, status: Status, *, only: str | None = None, writes: bool
) -> list[Part]:
    """Build the sections that are not frozen yet. For a new conversation that is all of them."""
    gaps = {part.section for part in stored or [] if not part.final}
    return [
        section.build()
        for section in all_sections(status, writes=writes)
        if (section.id in gaps if stored else only in (None, section.id))
    ]


def join_parts(parts: list[Part], only: str | None = None) -> str:
    """Join the sections. If two parts are for one section, the later wins unless it is empty."""
    latest = {part.section: part for part in parts if part.text or part.final}
    return "\n\n".join(
        part.text for part in sorted(latest.values()) if part.text and only in (None, part.section)
    )


def all_sections(status: Status, *, writes: bool) -> list[Section]:
    return [
        Section(BASELINE, 15, partial(_baseline_content, status)),
        Section(ACTIVITY, 16, partial(_activity_content, status, writes=writes)),
        *host_sections(),
    ]


def host_sections() -> list[Section]:
    sections: dict[str, Section] = {}
    for entry in conf.sections:
        match entry:
            case [str(name), int(order), source] if (
                0 < len(name) <= validate.KEY and abs(order) < 1e9
            ):
                source = load("SECTIONS", source) if isinstance(source, str) else source
            case _:
                raise SettingError("SECTIONS", f"needs (id, order, callable), not {entry!r}")
        if not callable(source):
            raise SettingError("SECTIONS", f"gives {name!r} something that is not callable")
        if name in (BASELINE, ACTIVITY, *sections):
            raise SettingError("SECTIONS", f"has the id {name!r}, which is taken")
        sections[name] = Section(name, order, partial(_host_content, source))
    return list(sections.values())


def _host_content(source: Callable[[], object]) -> Content:
    with savepoints():
        text = source()
    if not isinstance(text, str | None):
        raise TypeError(f"it returned {type(text).__name__}, not text")
    return Content(text or "")


def _baseline_content(status: Status) -> Content:
    values = status.state.markers
    if not values:
        return Content(render("baseline", {}), final=False)
    markers = [_marker_row(status, key) for key in values]
    checked = status.checked_at and clock.stamp(status.checked_at)
    text = render("baseline", {"markers": markers, "checked_at": checked})
    # A host's template may leave the ranges out, so record only those that the text has.
    given = {
        m["key"]: status.ranges[m["key"]] for m in markers if m["range"] and m["range"] in text
    }
    return Content(text, facts=Facts({key: str(value) for key, value in values.items()}, given))


def _activity_content(status: Status, *, writes: bool) -> Content:
    cache = panel.Cache(status)
    counted = cache.get()
    if counted is None and not status.database_unreachable:
        count = (lambda: cache.put(panel.compute())) if writes else panel.count
        counted = optional_query("count the user's activity", count, None)
    if counted is None:
        return Content(render("activity", {}), final=False)
    variables = {
        "windows": panel.labelled(counted),
        "computed_at": clock.stamp(counted.computed_at),
        "time_zone": counted.time_zone,
    }
    return Content(render("activity", variables))


def _marker_row(status: Status, key: str) -> dict[str, Any]:
    marker, state = status.registry[key], status.state
    condition = status.conditions.get(key)
    detail = condition and (condition.reading or condition.cause)
    ends = status.ranges.get(key)
    return {
        "key": key,
        "label": as_data(marker.label, 60),
        "value": as_data(state.markers[key], 100),
        "detail": as_data(detail or "", 48),
        "range": as_data(_("usually %(range)s") % {"range": wording.span(ends)}, 80)
        if ends
        else "",
        "unstable": key in state.unstable,
    }
