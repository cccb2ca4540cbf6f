"""The system prompt: frozen for a conversation, or as it is at present."""

from datetime import date

from envhealth.agent import snapshots
from envhealth.agent.snapshots import Conversation, Part
from envhealth.infra import clock
from envhealth.infra.db import attempt
from envhealth.prompts import sections
from envhealth.store import status
from envhealth.store.status import Status


def system_prompt(conversation: Conversation = None) -> str:
    """All sections in order. For one conversation the text holds until the next 02:00."""
    return prompt(conversation)


def env_health_baseline(conversation: Conversation = None) -> str:
    return prompt(conversation, only=sections.BASELINE)


def user_activity_stats(conversation: Conversation = None) -> str:
    return prompt(conversation, only=sections.ACTIVITY)


def prompt(conversation: Conversation, *, only: str | None = None) -> str:
    key, day = snapshots.key_of(conversation), clock.prompt_day()
    # A prompt that is already frozen needs only to know that the database is there, and no Redis.
    stored = frozen(key, day, status.read(local_only=True)) if key else None
    if stored and all(part.final for part in stored):
        return joined(stored, only)

    known = status.read(or_history=True)
    fresh = missing(stored, known, only=only if stored is None else None, writes=True)
    if stored == [] or (stored and any(part.final for part in fresh)):
        new = not stored
        stored = attempt(
            "freeze a prompt", lambda: snapshots.freeze(key, day, fresh, new=new), stored
        )
    return joined([*fresh, *(stored or [])], only)


def frozen(key: str, day: date, known: Status) -> list[Part] | None:
    """None if they cannot be read."""
    if known.database_away:
        return None
    return attempt("read a frozen prompt", lambda: snapshots.load(key, day), None)


def missing(
    stored: list[Part] | None, known: Status, *, only: str | None = None, writes: bool
) -> list[Part]:
    """Build all sections of a new snapshot, so that they describe one moment, or fill its gaps."""
    gaps = {part.section for part in stored or [] if not part.final}
    return [
        section.build()
        for section in sections.every(known, writes=writes)
        if (section.id in gaps if stored else only in (None, section.id))
    ]


def joined(parts: list[Part], only: str | None = None) -> str:
    """Of two parts for one section the later counts, unless it has no text of its own."""
    latest = {part.section: part for part in parts if part.text or part.final}
    return "\n\n".join(
        part.text for part in sorted(latest.values()) if part.text and only in (None, part.section)
    )
