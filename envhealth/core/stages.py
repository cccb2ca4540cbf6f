"""The stages that each marker goes through at each tick. A new rule is a new stage."""

from collections.abc import Callable

from msgspec.structs import replace

from envhealth.core import conditions, flapping, ranges
from envhealth.core.case import Case
from envhealth.core.severity import rank, worst
from envhealth.core.state import Step


def compare(case: Case) -> Case:
    """Find the step that the marker has taken, if any."""
    condition = case.track.condition
    level = worst([condition.level] if condition else [])
    flap = flapping.age(case.flap, case.now)
    step = None
    if case.before is None:
        step = replace(case.to_step(level), kind="joined") if condition else None
    elif case.value != case.before:
        step = _move(case)
    elif flap and flapping.has_settled(flap, case.now):
        step = replace(case.to_step(level), before="unstable", known=case.known, note="settled")
    elif case.track.overdue and not case.was.overdue and case.marker.level_of(case.value) == "ok":
        step = replace(case.to_step("warning"), kind="failing")
    return replace(case, flap=flap, step=step)


def mute(case: Case) -> Case:
    """A silence makes the step wait. `DEV` and `IGNORE` drop it, and `IGNORE` the condition too."""
    if not case.muting:
        return case
    if case.muting == "silenced":
        step = case.step and replace(case.step, silenced=True)
        return replace(case, step=step, flap=None if step else case.flap)
    track = replace(case.track, condition=None) if case.muting == "ignored" else case.track
    return replace(case, track=track, flap=None, step=None)


def damp(case: Case) -> Case:
    """Tell of a marker that keeps changing once as unstable, and once as settled."""
    if case.step is None or case.step.silenced:
        return case
    if case.step.note == "settled":
        return replace(case, flap=None)
    if ranges.is_routine(case.marker, case.step) and not (case.flap and case.flap.unstable):
        return case
    flap, step = flapping.damp(case.flap, case.step)
    return replace(case, flap=flap, step=step)


STAGES: tuple[Callable[[Case], Case], ...] = (conditions.judge, compare, ranges.learn, mute, damp)


def run(case: Case) -> Case:
    for stage in STAGES:
        case = stage(case)
    return case


def _move(case: Case) -> Step:
    """A value that follows `unknown`, or a failed probe, is judged against the last known one."""
    unchanged = case.value == case.known
    step = case.to_step("info" if unchanged else case.marker.severity_of(case.known, case.value))
    was, now = (rank(case.marker.level_of(value)) for value in (step.before, step.after))
    if now < was and not case.blind:
        if case.since is not None and case.since <= case.now:
            step = replace(step, lasted=case.now - case.since)
        if case.was.condition and not case.track.condition:
            step = replace(step, former_cause=case.was.condition.cause)
    return step
