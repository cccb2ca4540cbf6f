"""What the agent would be given, for a person to look at."""

from dataclasses import dataclass

from envhealth import clock
from envhealth.baseline import status
from envhealth.prompts import context, snapshots, system
from envhealth.prompts.snapshots import Conversation


@dataclass(frozen=True)
class Preview:
    prompt: str
    context: str
    frozen: bool  # whether the key has frozen text


def preview(conversation: Conversation = None) -> Preview:
    """Nothing is written: no snapshot, and no cached activity."""
    key, known = snapshots.key_of(conversation), status.read(or_history=True)
    stored = (system.frozen(key, clock.prompt_day(), known) if key else None) or []
    fresh = system.missing(stored, known, writes=False)
    return Preview(
        prompt=system.joined([*fresh, *stored]),
        context=context.build(key, known).text,
        frozen=any(part.final for part in stored),
    )
