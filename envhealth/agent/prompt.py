"""The system prompt. With a conversation key, its text is frozen until 02:00."""

from datetime import date

from envhealth.activity.source import ActivitySource
from envhealth.agent import sections, snapshots
from envhealth.agent.sections import BUILTIN, Audience, Section
from envhealth.agent.snapshots import ConversationKey, Part
from envhealth.conf import conf
from envhealth.infra import clock, deadline, threads
from envhealth.infra.db import optional_query
from envhealth.store.status import Status, read_status, with_restarts

TIME_TO_FREEZE = 0.25  # under a deadline, this share of TIMEOUT is kept from slow sections


def system_prompt(
    conversation: ConversationKey = None,
    *,
    activity: ActivitySource | None = None,
    public: bool = False,
) -> str:
    """All sections in order. For one conversation, the text stays the same until 02:00.

    `activity` counts those messages instead of the instance's. `public` gives text that is safe
    in a stranger's conversation.
    """
    return _prompt(conversation, Audience(activity, public))


def env_health_baseline(conversation: ConversationKey = None, *, public: bool = False) -> str:
    audience = Audience(public=public)
    return _prompt(conversation, audience, only=audience.baseline_id)


def user_activity_stats(
    conversation: ConversationKey = None, *, activity: ActivitySource | None = None
) -> str:
    audience = Audience(activity)
    return _prompt(conversation, audience, only=audience.activity_id)


def _prompt(conversation: ConversationKey, audience: Audience, *, only: str | None = None) -> str:
    key, day = snapshots.key_of(conversation), clock.prompt_day()
    # Reading a frozen prompt needs no Redis, only to know whether the database is reachable.
    stored = frozen_parts(key, day, audience, read_status(local_only=True)) if key else None
    if stored and all(part.final for part in stored):
        return join_parts(stored, only)

    status = with_restarts(read_status(or_database=True))
    has_database = stored is not None if key else not status.database_unreachable
    available = all_sections(audience, status, has_database=has_database, writes=True)
    if stored is None:  # nothing will be frozen, so build only what is returned
        return join_parts(build([section for section in available if only in (None, section.id)]))
    fresh = build(unfrozen(available, stored))
    if not stored or any(part.final for part in fresh):
        # What is stored wins over what was built, because another request may have been first.
        frozen = optional_query(
            "freeze a prompt", lambda: snapshots.freeze(key, day, fresh), stored
        )
        stored = _for_audience(frozen, audience)
    return join_parts([*fresh, *stored], only)


def frozen_parts(key: str, day: date, audience: Audience, status: Status) -> list[Part] | None:
    """The conversation's stored sections, or None if the database cannot be read."""
    if status.database_unreachable:
        return None
    stored = optional_query("read a frozen prompt", lambda: snapshots.load(key, day), None)
    return stored and _for_audience(stored, audience)


def all_sections(
    audience: Audience, status: Status, *, has_database: bool, writes: bool
) -> list[Section]:
    builtin = sections.builtin_sections(audience, status, has_database=has_database, writes=writes)
    return [*builtin, *sections.host_sections()]


def unfrozen(available: list[Section], stored: list[Part]) -> list[Section]:
    """The sections that still need text. For a new conversation that is all of them."""
    gaps = {part.section for part in stored if not part.final}
    return [section for section in available if section.id in gaps or not stored]


def build(wanted: list[Section]) -> list[Part]:
    """Under a deadline, a host's sections run on threads, and those that are late are left out."""
    if (seconds := deadline.seconds_left()) is None:
        return [section.build() for section in wanted]
    running = {
        section: threads.spawn_shared(f"section {section.id}", section.build)
        for section in wanted
        if section.id not in BUILTIN
    }
    with deadline.limited_to(seconds - TIME_TO_FREEZE * conf.timeout):
        parts = [section.build() for section in wanted if section not in running]
        for section, future in running.items():
            try:
                parts.append(threads.result(future, deadline.seconds_left() or 0))
            except threads.OverrunError:
                parts.append(section.left_out(threads.OverrunError(seconds)))
    return parts


def join_parts(parts: list[Part], only: str | None = None) -> str:
    """Join the sections. If two parts are for one section, the later wins unless it is empty."""
    latest = {part.section: part for part in parts if part.text or part.final}
    return "\n\n".join(
        part.text for part in sorted(latest.values()) if part.text and only in (None, part.section)
    )


def _for_audience(stored: list[Part], audience: Audience) -> list[Part]:
    """Drop the sections that were frozen for other keywords, and add a gap for each of ours."""
    ours = audience.builtin_ids
    gaps = [Part(0, name, "", final=False) for name in ours - {part.section for part in stored}]
    return [part for part in stored if part.section in ours or part.section not in BUILTIN] + gaps
