"""The sections of the system prompt: the two built-in ones, and those in SECTIONS."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from django.core.exceptions import SynchronousOnlyOperation
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.activity import panel
from envhealth.activity.source import ActivitySource
from envhealth.agent import history, public
from envhealth.agent.render import as_data, render
from envhealth.agent.snapshots import Facts, Part
from envhealth.conf import SettingError, conf, load
from envhealth.conf.parsers import BUILTIN_SECTIONS
from envhealth.core.text import storable
from envhealth.infra import clock, validate
from envhealth.infra.db import optional_query, savepoints
from envhealth.infra.errors import describe
from envhealth.infra.threads import OverrunError
from envhealth.markers import wording
from envhealth.store.status import Status

BASELINE, ACTIVITY = BUILTIN_SECTIONS
# The keywords `public` and `activity` give other text, which is frozen under ids of its own.
PUBLIC_BASELINE = f"{BASELINE}:public"
GIVEN_ACTIVITY = f"{ACTIVITY}:given"
BUILTIN = (BASELINE, ACTIVITY, PUBLIC_BASELINE, GIVEN_ACTIVITY)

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
            return self.left_out(error)
        return Part(self.order, self.id, storable(text).strip(), final, facts)

    def left_out(self, error: Exception) -> Part:
        logger.warning("The prompt section %s is left out: %s", self.id, describe(error))
        return Part(self.order, self.id, "", final=False)


@dataclass(frozen=True)
class Audience:
    """The keywords of one call, which choose the built-in sections that it gets."""

    activity: ActivitySource | None = None
    public: bool = False

    def __post_init__(self) -> None:
        panel.checked_source("activity", self.activity)
        validate.flag("public", self.public)

    @property
    def baseline_id(self) -> str:
        return PUBLIC_BASELINE if self.public else BASELINE

    @property
    def activity_id(self) -> str | None:
        if self.activity:
            return GIVEN_ACTIVITY
        return None if self.public else ACTIVITY

    @property
    def builtin_ids(self) -> set[str]:
        return set(filter(None, [self.baseline_id, self.activity_id]))


def builtin_sections(
    audience: Audience, status: Status, *, has_database: bool, writes: bool
) -> list[Section]:
    baseline = _public_baseline if audience.public else _baseline
    sections = [Section(audience.baseline_id, 15, partial(baseline, status))]
    if audience.activity_id and not status.has_wrong_setting:
        count = partial(_count, audience.activity, status, has_database=has_database, writes=writes)
        sections.append(Section(audience.activity_id, 16, partial(_activity, count)))
    return sections


def host_sections() -> list[Section]:
    return [Section(name, order, partial(_host, name, call)) for name, order, call in conf.sections]


def check_setting() -> None:
    """Raise if a callable in SECTIONS cannot be found. This imports the host's code."""
    for name, _order, source in conf.sections:
        _callable(name, source)


def _callable(name: str, source: object) -> Any:
    source = load("SECTIONS", source) if isinstance(source, str) else source
    if not callable(source):
        raise SettingError("SECTIONS", f"gives {name!r} something that is not callable")
    return source


def _host(name: str, source: object) -> Content:
    with savepoints():
        text = _callable(name, source)()
    if not isinstance(text, str | None):
        raise TypeError(f"it returned {type(text).__name__}, not text")
    return Content(text or "")


def _baseline(status: Status) -> Content:
    values = status.state.markers
    if not values:
        text = render("baseline", {"has_wrong_setting": status.has_wrong_setting})
        return Content(text, final=False)
    markers = [_marker_row(status, key) for key in values]
    checked = status.checked_at and clock.stamp(status.checked_at)
    text = render(
        "baseline", {"markers": markers, "checked_at": checked, "incidents": history.recent(status)}
    )
    # A host's template may leave the ranges out, so record only those that the text has.
    given = {
        m["key"]: status.ranges[m["key"]] for m in markers if m["range"] and m["range"] in text
    }
    shown = {key: str(value) for key, value in values.items()}
    return Content(text, facts=Facts(shown, given, history.ended_ids(status)))


def _public_baseline(status: Status) -> Content:
    text, facts = public.baseline(status)
    return Content(text, final=facts is not None, facts=facts)


def _marker_row(status: Status, key: str) -> dict[str, Any]:
    marker, state = status.registry[key], status.state
    condition = status.conditions.get(key)
    detail = condition and (condition.reading or condition.cause)
    ends = status.ranges.get(key)
    return {
        "key": key,
        "label": as_data(marker.label, 60),
        "value": as_data(state.markers[key], 100),
        "sentence": as_data(wording.sentence(marker, state.markers[key]), 100),
        "detail": as_data(detail or "", 48),
        "range": as_data(_("usually %(range)s") % {"range": wording.span(ends)}, 80)
        if ends
        else "",
        "unstable": key in state.unstable,
    }


def _activity(count: Callable[[], panel.Activity | None]) -> Content:
    try:
        counted = optional_query("count the user's activity", count, None)
    except OverrunError:
        return Content(render("activity", {"counting": True}), final=False)
    if counted is None:
        return Content(render("activity", {}), final=False)
    variables = {
        "windows": panel.labelled(counted),
        "is_empty": not counted.has_messages,
        "computed_at": clock.stamp(counted.computed_at),
        "time_zone": counted.time_zone,
    }
    return Content(render("activity", variables))


def _count(
    source: ActivitySource | None, status: Status, *, has_database: bool, writes: bool
) -> panel.Activity | None:
    cache = panel.Cache(status)
    if source is None and (cached := cache.get()):
        return cached
    if not has_database:
        return None
    return panel.count_for_today(cache) if writes and source is None else panel.count(source)
