"""What the agent would be given, for the admin's preview page."""

from dataclasses import dataclass

from envhealth.agent import context, snapshots
from envhealth.agent.prompt import build_missing, frozen_parts, join_parts
from envhealth.agent.snapshots import ConversationKey
from envhealth.infra import clock
from envhealth.store.status import read_status


@dataclass(frozen=True)
class Preview:
    prompt: str
    context: str
    frozen: bool  # whether the key has frozen text


def preview(conversation: ConversationKey = None) -> Preview:
    """Nothing is written: no snapshot, and no cached activity."""
    key, status = snapshots.key_of(conversation), read_status(or_history=True)
    stored = (frozen_parts(key, clock.prompt_day(), status) if key else None) or []
    fresh = build_missing(stored, status, writes=False)
    return Preview(
        prompt=join_parts([*fresh, *stored]),
        context=context.build(key, status).text,
        frozen=any(part.final for part in stored),
    )
