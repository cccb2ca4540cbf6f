"""The sections of the system prompt: the two built-in ones, and those in SECTIONS."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from django.core.exceptions import SynchronousOnlyOperation
from django.utils import translation
from msgspec.structs import replace

from envhealth.activity import panel
from envhealth.activity.source import ActivitySource
from envhealth.agent.news import just_ended
from envhealth.agent.render import as_data, as_many_as_fit, render, shown, tagged
from envhealth.agent.snapshots import Facts, Part
from envhealth.conf import SettingError, conf, load
from envhealth.conf.parsers import BUILTIN_SECTIONS
from envhealth.core.fields import Value
from envhealth.core.state import rank
from envhealth.core.text import shorten, storable
from envhealth.infra import clock, validate
from envhealth.infra.db import optional_query, savepoints
from envhealth.infra.errors import describe
from envhealth.infra.threads import OverrunError
from envhealth.markers import mcp
from envhealth.markers.calls.sentences import no_finished_run
from envhealth.markers.registry import REQUIRED
from envhealth.store.status import Status
from envhealth.words import states, turn

BASELINE, ACTIVITY = BUILTIN_SECTIONS
# The keywords `public` and `activity` give other text, which is frozen under ids of its own.
PUBLIC_BASELINE = f"{BASELINE}:public"
GIVEN_ACTIVITY = f"{ACTIVITY}:given"
BUILTIN = (BASELINE, ACTIVITY, PUBLIC_BASELINE, GIVEN_ACTIVITY)

MAX_INCIDENTS = 5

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
    markers = [_marker_row(status, key) for key in {**values, **status.troubled}]
    variables = {
        "checked_at": status.checked_at and clock.stamp(status.checked_at),
        "incidents": _incidents(status),
    }
    text = render("baseline", variables | _rows(markers))
    given = {key: status.ranges[key] for key in _with_range_shown(markers, variables)}
    as_text = {key: str(value) for key, value in values.items()}
    return Content(text, facts=Facts(as_text, given, _ended(status), clock.now()))


def _rows(markers: list[dict[str, Any]]) -> dict[str, Any]:
    return {"markers": markers, "minor": [row for row in markers if row["is_minor"]]}


def _with_range_shown(markers: list[dict[str, Any]], variables: dict[str, Any]) -> list[str]:
    """A host's template may leave the ranges out, and then the agent does not know them."""
    if not any(row["range"] for row in markers):
        return []
    rows = [
        row | {"range": row["range"] and tagged(n, row["range"])} for n, row in enumerate(markers)
    ]
    return [markers[n]["key"] for n in sorted(shown("baseline", variables | _rows(rows)))]


def _public_baseline(status: Status) -> Content:
    """No value or cause is passed to the template, so an override cannot leak one."""
    if not status.state.markers or status.checked_at is None:
        return Content(render("public_baseline", {}), final=False)
    troubles = [_trouble(status, key, public=True) for key in status.troubled]
    variables = {
        "checked_at": clock.stamp(status.checked_at),
        "conditions": as_many_as_fit(900, troubles),
        "incidents": _incidents(status, public=True),
    }
    facts = Facts(ended=_ended(status), at=clock.now())
    return Content(render("public_baseline", variables), facts=facts)


def _marker_row(status: Status, key: str) -> dict[str, Any]:
    marker, state = status.registry[key], status.state
    ends, is_troubled = status.ranges.get(key), key in status.troubled
    value = states.value(marker, state.markers.get(key, marker.failed))
    job = status.tracked(key)
    if job and job.is_job and not (job.recent or is_troubled) and status.checked_at:
        value = no_finished_run(status.checked_at)
    return {
        "key": key,
        "label": as_data(marker.label, 60),
        "value": as_data(value, 100),
        "sentence": _trouble(status, key) if is_troubled else "",
        "range": as_data(states.usually(marker, ends), 80) if ends and not is_troubled else "",
        "unstable": key in state.unstable and not is_troubled,
        "is_minor": not is_troubled and (key not in REQUIRED or _is_unused(key, state.markers)),
    }


def _is_unused(key: str, values: dict[str, Value]) -> bool:
    """Whether the marker is about something that this project does not have."""
    of_mcp = mcp.CONNECTED.key, mcp.SERVERS.key
    if key in of_mcp:
        return all(values.get(each) == 0 for each in of_mcp)
    return values.get(key) == "not_configured"


def _trouble(status: Status, key: str, *, public: bool = False) -> str:
    return as_data(status.say_trouble(key, public=public), 400)


def _incidents(status: Status, *, public: bool = False) -> list[str]:
    """The worst and newest that are over, oldest first. A laptop's naps do not crowd them out."""
    closed = status.ended
    # These two are always listed: the newest, and the last day's longest pause.
    first = [incident for incident in closed if not incident.is_pause][:1]
    pauses = [incident for incident in just_ended(status) if incident.is_pause]
    first += sorted(pauses, key=lambda pause: pause.started_at - (pause.ended_at or 0))[:1]
    by_weight = sorted(closed, key=lambda i: (i not in first, i.is_pause, -rank(i.level)))
    listed = by_weight[:MAX_INCIDENTS]
    in_order = (replace(i, cause=_shortened(i.cause)) for i in reversed(closed) if i in listed)
    sentences = (states.past(status.registry[i.key], i, public=public) for i in in_order)
    texts = [as_data(sentence.text, 400) for sentence in sentences]
    if len(closed) > len(listed):
        texts.append(turn.more(len(closed) - len(listed)))
    return texts


def _shortened(cause: str) -> str:
    """An error often has its reason at the end, so a long one loses its middle."""
    return cause if len(cause) <= 150 else shorten(cause, 100) + cause[-50:]


def _ended(status: Status) -> list[str]:
    return [incident.id for incident in just_ended(status)]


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
