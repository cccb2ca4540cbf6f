"""Changes that wait: joined per marker, in bounded space."""

from collections.abc import Iterable

from envhealth.core.severity import rank
from envhealth.core.state import Change, State

Changes = tuple[Change, ...]

MAX_STEPS = 8


def join(*groups: Iterable[Change]) -> Changes:
    """Join groups of changes, oldest first, into one change per marker, sorted by key."""
    joined: dict[str, Change] = {}
    for group in groups:
        for change in group:
            earlier = joined.get(change.key)
            joined[change.key] = _append(earlier, change) if earlier else change
    return tuple(joined[key] for key in sorted(joined))


def untold(state: State) -> Changes:
    """Everything that the inbox is not known to have."""
    return join(state.pending.changes if state.pending else (), state.held)


def _append(earlier: Change, later: Change) -> Change:
    """Keep the first step and the last, and of the others the worst and the longest outages."""
    steps = [*earlier.steps, *later.steps]
    excess = max(0, len(steps) - MAX_STEPS)
    middle = sorted(
        range(1, len(steps) - 1), key=lambda n: (rank(steps[n].severity), steps[n].lasted or 0)
    )
    kept = tuple(step for n, step in enumerate(steps) if n not in middle[:excess])
    omitted = earlier.omitted + later.omitted + excess
    return Change(earlier.key, kept, omitted, earlier.silenced or later.silenced)
