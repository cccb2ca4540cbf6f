"""The system prompt: frozen for a conversation, or as it is at present."""

import logging
from collections.abc import Callable
from datetime import date
from uuid import UUID

from django.db import Error

from envhealth import clock, limits
from envhealth.baseline import status
from envhealth.errors import describe
from envhealth.prompts import sections, snapshots
from envhealth.prompts.snapshots import Part

Conversation = str | int | UUID | None

logger = logging.getLogger("envhealth")


def system_prompt(conversation: Conversation = None) -> str:
    """All sections in order. For one conversation the text holds until the next 02:00."""
    return prompt(conversation)


def env_health_baseline(conversation: Conversation = None) -> str:
    return prompt(conversation, only=sections.BASELINE)


def user_activity_stats(conversation: Conversation = None) -> str:
    return prompt(conversation, only=sections.ACTIVITY)


def prompt(conversation: Conversation, *, only: str | None = None, freeze: bool = True) -> str:
    day, key, stored = clock.prompt_day(), "", None
    if conversation not in (None, ""):
        key = limits.key("conversation", conversation)
        if not status.read(local_only=True).is_away("postgres"):
            stored = _attempt("read a frozen prompt", lambda: snapshots.load(key, day))

    if stored is None:
        parts = [section.build() for section in sections.configured() if only in (None, section.id)]
    elif stored and all(part.final for part in stored):
        parts = stored
    else:
        parts = _complete(stored, key, day, freeze=freeze)
    return "\n\n".join(p.text for p in sorted(parts) if p.text and only in (None, p.section))


def _complete(stored: list[Part], key: str, day: date, *, freeze: bool) -> list[Part]:
    """Build all sections of a new snapshot, so that they describe one moment, or fill its gaps."""
    gaps = {part.section for part in stored if not part.final}
    fresh = [s.build() for s in sections.configured() if not stored or s.id in gaps]
    standing = None
    if freeze and (not stored or any(part.final for part in fresh)):
        standing = _attempt(
            "freeze a prompt", lambda: snapshots.freeze(key, day, fresh, new=not stored)
        )
    frozen = [part for part in standing or stored if part.final]
    return list({part.section: part for part in (*fresh, *frozen)}.values())


def _attempt(what: str, work: Callable[[], list[Part]]) -> list[Part] | None:
    try:
        return work()
    except Error as error:
        logger.warning("Cannot %s: %s", what, describe(error))
        return None
