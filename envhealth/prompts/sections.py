"""The sections of the system prompt, as they are at present."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from django.core.exceptions import SynchronousOnlyOperation
from django.db import Error
from django.utils import translation

from envhealth import clock, limits
from envhealth.activity import labels, panel
from envhealth.baseline import status
from envhealth.conf import SettingError, conf, load
from envhealth.core.text import storable
from envhealth.errors import describe
from envhealth.markers.registry import Registry
from envhealth.prompts.render import as_data, render
from envhealth.prompts.snapshots import Part
from envhealth.servers.database import contained

BASELINE = "env-health-baseline"
ACTIVITY = "user-activity-stats"

logger = logging.getLogger("envhealth")


class UnavailableError(Exception):
    """A built-in section has nothing to show yet. It says so, and is not frozen."""

    def __init__(self, template: str) -> None:
        self.text = render(template, {})


@dataclass(frozen=True)
class Section:
    id: str
    order: int
    source: Callable[[], object]

    def build(self) -> Part:
        try:
            with translation.override(conf.language):
                text = self.source()
            if not isinstance(text, str | None):
                raise TypeError(f"it returned {type(text).__name__}, not text")
        except UnavailableError as unavailable:
            return Part(self.order, self.id, unavailable.text, final=False)
        except SynchronousOnlyOperation:
            raise
        except Exception as error:
            logger.warning("The prompt section %s is left out: %s", self.id, describe(error))
            return Part(self.order, self.id, "", final=False)
        return Part(self.order, self.id, storable(text or "").strip())


def configured() -> list[Section]:
    sections = {
        BASELINE: Section(BASELINE, 15, _baseline),
        ACTIVITY: Section(ACTIVITY, 16, _activity),
    }
    for entry in conf.sections:
        match entry:
            case [str(name), int(order), source] if (
                0 < len(name) <= limits.KEY and abs(order) < 1e9
            ):
                source = load("SECTIONS", source) if isinstance(source, str) else source
            case _:
                raise SettingError("SECTIONS", f"needs (id, order, callable), not {entry!r}")
        if not callable(source):
            raise SettingError("SECTIONS", f"gives {name!r} something that is not callable")
        if name in sections:
            raise SettingError("SECTIONS", f"has the id {name!r}, which is taken")
        sections[name] = Section(name, order, contained()(source))
    return list(sections.values())


def _baseline() -> str:
    known = status.read()
    if not known.state.markers:
        raise UnavailableError("baseline")
    registry = Registry()
    markers = [
        {
            "key": key,
            "label": as_data(registry.label(key), 60),
            "value": as_data(value, 100),
            "unstable": key in known.state.unstable,
        }
        for key, value in known.state.markers.items()
    ]
    checked = known.checked_at and clock.stamp(known.checked_at)
    return render("baseline", {"markers": markers, "checked_at": checked})


def _activity() -> str:
    known = status.read(local_only=True)
    cache = panel.Cache(known)
    activity = cache.get()
    if activity is None and not known.is_away("postgres"):
        try:
            activity = cache.put(panel.compute())
        except Error as error:
            logger.warning("Cannot count the user's activity: %s", describe(error))
    if activity is None:
        raise UnavailableError("activity")
    context = {
        "windows": labels.labelled(activity),
        "computed_at": clock.stamp(activity.computed_at),
        "time_zone": activity.time_zone,
    }
    return render("activity", context)
