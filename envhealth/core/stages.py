"""The stages that every marker goes through at each tick. To add a rule, add a stage to STAGES."""

from collections.abc import Callable

from msgspec.structs import replace

from envhealth.core import conditions, flapping, ranges
from envhealth.core.inputs import MarkerCheck, TickInput
from envhealth.core.state import (
    UNKNOWN,
    Change,
    Event,
    Flap,
    Severity,
    State,
    Step,
    rank,
    worst,
)


def compare(check: MarkerCheck) -> MarkerCheck:
    """Stage: compare the value with the baseline, and set `step` if something has happened."""
    check = replace(check, flap=flapping.age(check.flap, check.now))
    return replace(check, step=_find_step(check), is_unremarkable=_is_gap(check))


def _find_step(check: MarkerCheck) -> Step | None:
    condition, was = check.marker_state.condition, check.previous.condition
    severity = worst([condition.level] if condition else [])

    # A marker that is new, or is no longer ignored, is reported only if it is in trouble.
    if check.before is None or (check.previous.ignored and check.value == check.before):
        return check.to_step(_what_happened(check), severity) if condition else None

    is_reportable = not (_is_gap(check) or check.observed.is_silent)
    if check.value != check.before and is_reportable:
        return check.to_step(_what_happened(check), _severity_of_move(check))

    # From here on, the value shows nothing. Trouble such as growth may still begin or worsen.
    if _has_risen(check):
        return check.to_step("worsened" if was else "opened", severity)

    # As many things are missing as before, but they are others.
    if condition and was and condition.missing != was.missing and not check.unreadable:
        return check.to_step("opened", severity)

    if check.flap and flapping.has_settled(check.flap, check.now):
        return replace(check.to_step("settled", severity), before="unstable", known=check.known)

    # A probe has failed for too long, and its value is no alarm already.
    has_failed_too_long = check.marker_state.probe_failed_too_long
    had_failed_too_long = check.previous.probe_failed_too_long
    is_value_fine = check.marker.level_of(check.value) == "ok"
    if has_failed_too_long and not had_failed_too_long and is_value_fine:
        return check.to_step("failing", "warning")

    # Trouble that its value did not show has ended.
    was_unseen = was is not None and check.marker.level_of(was.value) == "ok"
    if was_unseen and not condition and not had_failed_too_long and is_reportable:
        return check.to_step("ended", "info")
    return None


def _what_happened(check: MarkerCheck) -> Event:
    condition, was = check.marker_state.condition, check.previous.condition
    if check.unreadable:
        return "unreadable"
    if condition is None and was:
        return "ended"
    if condition is None:
        return "passed" if check.observed.passed else "moved"
    if was is None or (check.marker.has_kinds and condition.value != was.value):
        return "opened"
    return "worsened" if rank(condition.level) > rank(was.level) else "moved"


def _has_risen(check: MarkerCheck) -> bool:
    """Whether its subject gives it a worse level than it had."""
    was = check.previous.condition
    return rank(check.observed.level) > rank(was.level if was else "ok")


def _severity_of_move(check: MarkerCheck) -> Severity:
    """After `unknown`, a move is graded against the last known value."""
    condition = check.marker_state.condition
    severity: Severity = "info"
    if check.value != check.known and not check.observed.is_side_effect:
        severity = check.marker.severity_of(check.known, check.value)
    if condition and _has_risen(check):
        return worst([severity, condition.level])
    return severity


def mute(check: MarkerCheck) -> MarkerCheck:
    """Stage: a silence holds the step. `DEV` and `IGNORE` drop it, and the condition too."""
    if not check.muting:
        return check
    if check.muting == "silenced":
        step = check.step and replace(check.step, silenced=True)
        return replace(check, step=step, flap=None if step else check.flap)
    return replace(check.storing(condition=None, ignored=True), flap=None, step=None)


def damp(check: MarkerCheck) -> MarkerCheck:
    """Stage: suppress the steps of a marker that keeps changing. See `flapping`."""
    step = check.step
    if step is None or step.silenced:
        return check
    if step.event == "settled":
        return replace(check, flap=None)
    if not (check.flap and check.flap.unstable):
        if check.observed.flapping == "clears":
            return replace(check, flap=None)
        if check.observed.flapping == "inherited":
            # Its later steps are suppressed, but unlike real flapping this is no warning.
            flap = Flap(((check.now, step.severity),), unstable=True)
            return replace(check, flap=flap, step=replace(step, event="unstable"))
        if check.observed.flapping == "exempt" or ranges.is_routine(check.marker, step):
            return check
        if step.before == UNKNOWN:  # so that one gap in the readings counts as one change
            return check
    flap, step = flapping.damp(check.flap, step)
    return replace(check, flap=flap, step=step)


STAGES: tuple[Callable[[MarkerCheck], MarkerCheck], ...] = (
    conditions.update_condition,
    compare,
    ranges.learn_range,
    mute,
    damp,
)


def run_stages(old: State, inputs: TickInput) -> tuple[State, tuple[Change, ...], bool]:
    """Return the new state, the changes to report, and whether a history row is needed."""
    checks = {key: inputs.start_check(old, key) for key in inputs.observations}
    for stage in STAGES:
        checks = {key: stage(check) for key, check in checks.items()}

    # A marker with a condition is kept while it has no reading, as when its import is broken.
    def is_kept(key: str) -> bool:
        has_condition = old.marker_state(key).condition is not None
        return key in inputs.postponed or (has_condition and inputs.may_return(key))

    missing = [key for key in old.markers if key not in checks and is_kept(key)]
    values = {k: check.value for k, check in checks.items()} | {k: old.markers[k] for k in missing}
    flaps = {k: old.flaps.get(k) for k in missing} | {k: check.flap for k, check in checks.items()}
    since = {
        k: old.since.get(k) if v == old.markers.get(k) else inputs.now for k, v in values.items()
    }
    state = replace(
        old,
        markers=values,
        since={key: at for key, at in since.items() if at is not None},
        marker_states={
            key: checks[key].marker_state if key in checks else old.marker_state(key)
            for key in values
        },
        flaps={key: flap for key, flap in flaps.items() if flap},
    )
    steps = {key: check.step for key, check in checks.items() if check.step}
    found = tuple(Change(key, (steps[key],), 0, steps[key].silenced) for key in sorted(steps))
    moved = any(
        check.value != check.before and not check.is_unremarkable for check in checks.values()
    )
    return state, found, bool(found) or moved or values.keys() != old.markers.keys()


def _is_gap(check: MarkerCheck) -> bool:
    """Whether a probe has returned None, or is back from that with nothing new."""
    if check.observed.fault or check.previous.failing_since is not None:
        return False
    is_first_value = check.known == UNKNOWN and not check.marker_state.condition
    if not check.marker.keeps_last_value:  # but its first band is no news either
        return is_first_value and check.marker.bands is not None
    is_back = check.before == UNKNOWN and (check.value == check.known or is_first_value)
    return check.value == UNKNOWN or is_back
