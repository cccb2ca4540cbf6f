"""The system prompt: frozen for a conversation, or as it is at present."""

import logging
from collections.abc import Iterable
from uuid import UUID

from django.db import Error

from envhealth import limits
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
    key = None if conversation in (None, "") else limits.key("conversation", conversation)
    day = snapshots.present_day()
    stored: list[Part] | None = None
    if key and not status.read(local_only=True).is_away("postgres"):
        try:
            stored = snapshots.load(key, day)
        except Error as error:
            logger.warning("Cannot read a frozen prompt: %s", describe(error))

    parts = stored or []
    gaps = {part.section for part in parts if part.text is None}
    if parts and not gaps:
        return _join(parts, only)

    if parts:
        wanted = [section for section in sections.configured() if section.id in gaps]
    else:
        # Freezing one section freezes them all, so that they describe the same moment.
        wanted = [s for s in sections.configured() if stored is not None or only in (None, s.id)]
    built = {section.id: section.build() for section in wanted}
    fresh = [Part(s.order, s.id, built[s.id].text if built[s.id].final else None) for s in wanted]
    parts = [part for part in parts if part.section not in built] + fresh

    if (
        key
        and freeze
        and stored is not None
        and (not stored or any(b.final for b in built.values()))
    ):
        try:
            parts = snapshots.freeze(key, day, fresh, new=not stored) or parts
        except Error as error:
            logger.warning("Cannot freeze a prompt: %s", describe(error))
    stand_ins = {name: result.text for name, result in built.items()}
    return _join(
        (
            Part(p.order, p.section, stand_ins.get(p.section)) if p.text is None else p
            for p in parts
        ),
        only,
    )


def _join(parts: Iterable[Part], only: str | None) -> str:
    return "\n\n".join(p.text for p in sorted(parts) if p.text and only in (None, p.section))
