"""Incidents as sentences, for the prompt and the context."""

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.agent.render import as_data, as_many_as_fit
from envhealth.agent.snapshots import Facts
from envhealth.core.state import TICKS, IncidentState, rank
from envhealth.core.text import shorten
from envhealth.infra import clock
from envhealth.markers import wording
from envhealth.store.status import Status

MAX_LISTED = 5
MAX_IN_PROMPT, MAX_IN_CONTEXT = 1000, 800  # characters
ROOM_FOR_CAUSES = 280  # characters, which the listed incidents share
LONGEST_FROZEN = 25 * 3600  # from one 02:00 to the next, on the day that the clocks go back


def recent(status: Status, *, public: bool = False) -> list[str]:
    return as_many_as_fit(MAX_IN_PROMPT, _sentences(status.incidents, status, public))


def ended_since(frozen: Facts | None, status: Status) -> list[IncidentState]:
    """The incidents that have ended since a prompt with these facts was frozen."""
    return [] if frozen is None else [i for i in _just_ended(status) if i.id not in frozen.ended]


def for_context(ended: list[IncidentState], status: Status, *, public: bool = False) -> list[str]:
    lines = as_many_as_fit(MAX_IN_CONTEXT, _sentences(ended, status, public))
    if (more := len(ended) - MAX_LISTED) > 0:
        lines.append(_("Not shown: %(more)s more.") % {"more": more})
    return lines


def ended_ids(status: Status) -> list[str]:
    """What `Facts.ended` must hold for a prompt that is frozen now."""
    return [incident.id for incident in _just_ended(status)]


def _just_ended(status: Status) -> list[IncidentState]:
    earliest = clock.now() - LONGEST_FROZEN
    return [incident for incident in status.incidents if (incident.ended_at or 0) > earliest]


def _sentences(incidents: list[IncidentState], status: Status, public: bool) -> list[str]:
    """The newest few, oldest first. A laptop's naps do not crowd out what really went wrong."""
    by_weight = sorted(incidents, key=lambda i: (i.key == TICKS, -rank(i.level)))
    chosen = [i for i in reversed(incidents) if i in by_weight[:MAX_LISTED]]
    sentences = []
    for incident, cause in zip(chosen, _fitted([i.cause for i in chosen]), strict=True):
        marker = status.registry[incident.key]
        text = wording.incident_sentence(replace(incident, cause=cause), marker, public=public)
        sentences.append(as_data(text, 400))
    return sentences


def _fitted(causes: list[str]) -> list[str]:
    """Cut the longest causes until all fit. An error often has its reason at the end."""
    limit = ROOM_FOR_CAUSES
    while sum(min(len(cause), limit) for cause in causes) > ROOM_FOR_CAUSES:
        limit -= 1
    tail = limit // 3
    return [c if len(c) <= limit else shorten(c, limit - tail) + c[-tail:] for c in causes]
