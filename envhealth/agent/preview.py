"""What the agent would be given, for the admin's preview page."""

from dataclasses import dataclass

from envhealth.agent import context, prompt, snapshots
from envhealth.agent.sections import Audience
from envhealth.agent.snapshots import ConversationKey
from envhealth.infra import clock
from envhealth.store.status import read_status, with_restarts


@dataclass(frozen=True)
class Preview:
    prompt: str
    context: str
    frozen: bool  # whether the key has frozen text


def preview(conversation: ConversationKey = None) -> Preview:
    """Nothing is written: no snapshot, and no cached activity."""
    key, audience = snapshots.key_of(conversation), Audience()
    status = with_restarts(read_status(or_database=True))
    stored = (prompt.frozen_parts(key, clock.prompt_day(), audience, status) if key else None) or []
    has_database = not status.database_unreachable
    available = prompt.all_sections(audience, status, has_database=has_database, writes=False)
    return Preview(
        prompt=prompt.join_parts([*prompt.build(prompt.unfrozen(available, stored)), *stored]),
        context=context.build(key, status).text,
        frozen=any(part.final for part in stored),
    )
