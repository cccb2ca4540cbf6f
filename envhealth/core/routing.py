"""Where the changes go: those just found, and those that were held."""

from typing import NamedTuple

from envhealth.core import silence
from envhealth.core.changes import Changes, join
from envhealth.core.inputs import Present
from envhealth.core.state import Change, State, Step


class Routes(NamedTuple):
    due: Changes  # in the inbox, as soon as it can be written
    waiting: Changes  # for a silence to end
    stories: Changes  # those of `due` whose silence has just ended


def route(old: State, state: State, found: Changes, present: Present) -> Routes:
    due, waiting, stories = [], [], []
    for change in join(old.held, _catch_up(old, state, found, present.now), found):
        if change.key in present.ignored:
            continue
        if change.silenced and present.is_silenced(change.key):
            waiting.append(change)
        elif change.silenced:
            stories.append(silence.story(change, state, present.markers[change.key]))
        else:
            due.append(change)
    return Routes(join(due, stories), tuple(waiting), tuple(stories))


def _catch_up(old: State, state: State, found: Changes, now: int) -> Changes:
    """A held change must end in the present, even if damping has swallowed the way there."""
    last = {c.key: c.steps[-1] for c in old.held if c.key in state.unstable}
    return tuple(
        Change(key, (Step(now, last[key].after, state.markers[key], "info", "unstable"),))
        for key in last.keys() - {change.key for change in found}
        if last[key].after != state.markers[key]
    )
