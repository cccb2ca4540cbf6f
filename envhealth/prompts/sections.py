"""The sections of the system prompt: the two built-in ones, and a host's own."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.core.exceptions import SynchronousOnlyOperation
from django.utils import translation

from envhealth.agent.snapshots import Part
from envhealth.conf import SettingError, conf, load
from envhealth.core.text import storable
from envhealth.infra import validate
from envhealth.infra.db import contained
from envhealth.infra.errors import describe
from envhealth.prompts import builtin
from envhealth.prompts.builtin import Content
from envhealth.store.status import Status

BASELINE = "env-health-baseline"
ACTIVITY = "user-activity-stats"

logger = logging.getLogger("envhealth")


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


def every(known: Status, *, writes: bool) -> list[Section]:
    return [
        Section(BASELINE, 15, partial(builtin.baseline, known)),
        Section(ACTIVITY, 16, partial(builtin.activity, known, writes=writes)),
        *configured(),
    ]


def configured() -> list[Section]:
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
        sections[name] = Section(name, order, partial(_ask_host, source))
    return list(sections.values())


def _ask_host(source: Callable[[], object]) -> Content:
    with contained():
        text = source()
    if not isinstance(text, str | None):
        raise TypeError(f"it returned {type(text).__name__}, not text")
    return Content(text or "")
