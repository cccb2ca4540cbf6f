"""The stages that each marker goes through at each tick. A new rule is a new stage."""

from collections.abc import Callable

from msgspec.structs import replace

from envhealth.core import conditions, flapping
from envhealth.core.case import Case
from envhealth.core.severity import Severity, rank, worst
from envhealth.core.state import Step


def compare(case: Case) -> Case:
    """Find the step that the marker has taken, if any."""
    condition = case.track.condition
    level = worst([condition.level] if condition else [])
    flap = flapping.age(case.flap, case.now)
    step = None
    if case.before is None:
        step = replace(_step(case, level), kind="joined") if condition else None
    elif case.value != case.before:
        step = _move(case)
    elif flap and flapping.has_settled(flap, case.now):
        step = replace(_step(case, level), before="unstable", known=case.known, note="settled")
    elif case.track.overdue and not case.was.overdue and case.marker.level_of(case.value) == "ok":
        step = replace(_step(case, "warning"), kind="failing")
    return replace(case, flap=flap, step=step)


def mute(case: Case) -> Case:
    """`DEV` and `IGNORE` drop the step. An ignored marker is no condition either."""
    if not case.muting:
        return case
    track = replace(case.track, condition=None) if case.muting == "ignored" else case.track
    return replace(case, track=track, flap=None, step=None)


def damp(case: Case) -> Case:
    """Tell of a marker that keeps changing once as unstable, and once as settled."""
    if case.step is None:
        return case
    if case.step.note == "settled":
        return replace(case, flap=None)
    flap, step = flapping.damp(case.flap, case.step)
    return replace(case, flap=flap, step=step)


STAGES: tuple[Callable[[Case], Case], ...] = (conditions.judge, compare, mute, damp)


def run(case: Case) -> Case:
    for stage in STAGES:
        case = stage(case)
    return case


def _move(case: Case) -> Step:
    """A value that follows `unknown`, or a failed probe, is judged against the last known one."""
    unchanged = case.value == case.known
    step = _step(case, "info" if unchanged else case.marker.severity_of(case.known, case.value))
    was, now = (rank(case.marker.level_of(value)) for value in (step.before, step.after))
    if now < was and not case.blind:
        if case.since is not None and case.since <= case.now:
            step = replace(step, lasted=case.now - case.since)
        if case.was.condition and not case.track.condition:
            step = replace(step, former_cause=case.was.condition.cause)
    return step


def _step(case: Case, severity: Severity) -> Step:
    before = case.known if case.before is None else case.before
    return Step(
        case.now,
        before,
        case.value,
        severity,
        known=None if case.known == before else case.known,
        reading=case.track.reading,
        cause=case.reading.cause,
        refused=case.reading.fault == "refused",
    )
