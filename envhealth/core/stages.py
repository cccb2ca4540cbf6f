"""The stages that every marker goes through at each tick. To add a rule, add a stage to STAGES."""

from collections.abc import Callable

from msgspec.structs import replace

from envhealth.core import conditions, flapping, ranges
from envhealth.core.fields import Value
from envhealth.core.inputs import MarkerCheck, TickInput
from envhealth.core.state import UNKNOWN, Change, Flap, Hosts, State, Step, rank, worst

SHARED_INSTANCE_WINDOW = 3600


def compare(check: MarkerCheck) -> MarkerCheck:
    """Stage: compare the value with the baseline, and set `step` if there is a change."""
    condition, was = check.marker_state.condition, check.previous.condition
    level = worst([condition.level] if condition else [])
    flap = flapping.age(check.flap, check.now)
    is_gap = _is_gap(check)
    has_worsened = rank(check.reading.level) > rank(was.level if was else "ok")
    # Trouble that its value did not show, such as growth, has ended.
    has_ended = was and not condition and check.marker.level_of(was.value) == "ok"
    was_failing = check.previous.probe_failed_too_long
    has_ended = has_ended and not was_failing
    is_newly_failing = check.marker_state.probe_failed_too_long and not was_failing
    step = None
    if check.before is None or (check.previous.ignored and check.value == check.before):
        step = replace(check.to_step(level), reason="joined") if condition else None
    elif check.value != check.before and not (is_gap or check.reading.is_silent):
        step = _move(check)
        step = replace(step, severity=worst([step.severity, level])) if has_worsened else step
    elif has_worsened:
        step = replace(check.to_step(level), reason="worsened" if was else "joined")
    elif check.marker.lists_missing and condition and was and condition.since != was.since:
        step = replace(check.to_step(level), reason="joined")  # as many are missing, but others
    elif flap and flapping.has_settled(flap, check.now):
        step = replace(
            check.to_step(level), before="unstable", known=check.known, stability="settled"
        )
    elif is_newly_failing and check.marker.level_of(check.value) == "ok":
        step = replace(check.to_step("warning"), reason="failing")
    elif has_ended and not (is_gap or check.reading.is_silent):
        step = check.to_step("info")
    if step and has_ended and not step.stability:
        step = replace(step, reason="returned")
    return replace(check, flap=flap, step=step, is_unremarkable=is_gap)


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
    if check.step is None or check.step.silenced:
        return check
    if check.step.stability == "settled":
        return replace(check, flap=None)
    if not (check.flap and check.flap.unstable):
        if check.reading.is_planned:  # nor does the stop before it count
            return replace(check, flap=None)
        if _is_no_flap(check, check.step):
            return _as_unstable(check, check.step) if check.follows_unstable_process else check
    flap, step = flapping.damp(check.flap, check.step)
    return replace(check, flap=flap, step=step)


def _as_unstable(check: MarkerCheck, step: Step) -> MarkerCheck:
    """Its later steps are suppressed, but unlike real flapping this is no warning."""
    flap = Flap(((check.now, step.severity),), unstable=True)
    return replace(check, flap=flap, step=replace(step, stability="unstable"))


def _is_no_flap(check: MarkerCheck, step: Step) -> bool:
    marker = check.marker
    # Leaving `unknown` does not count, so that one gap in the readings is one change.
    if ranges.is_routine(marker, step) or step.before == UNKNOWN:
        return True
    if marker.is_process:  # the marker `restarts` reports one that keeps restarting
        return marker.level_of(step.before) == "ok" and (step.restarts > 0 or step.level == "ok")
    # What drops to 0 with a stop, and comes back with the start, is not changing by itself.
    is_back = marker.follows_process and step.before == 0 and not check.previous.condition
    return check.reading.is_side_effect or is_back


STAGES: tuple[Callable[[MarkerCheck], MarkerCheck], ...] = (
    conditions.update_condition,
    compare,
    ranges.learn_range,
    mute,
    damp,
)


def run_stages(old: State, inputs: TickInput) -> tuple[State, tuple[Change, ...], bool]:
    """Return the new state, the changes to report, and whether a history row is needed."""
    checks = {key: inputs.start_check(old, key) for key in inputs.readings}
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
    host = inputs.host_key
    state = replace(
        old,
        markers=values,
        since={key: at for key, at in since.items() if at is not None},
        marker_states={
            key: checks[key].marker_state if key in checks else old.marker_state(key)
            for key in values
        },
        flaps={key: flap for key, flap in flaps.items() if flap},
        hosts=_record_hosts(old.hosts, old.markers.get(host), values.get(host), inputs.now),
    )
    steps = {key: check.step for key, check in checks.items() if check.step}
    found = tuple(Change(key, (steps[key],), 0, steps[key].silenced) for key in sorted(steps))
    moved = any(
        check.value != check.before and not check.is_unremarkable for check in checks.values()
    )
    return state, found, bool(found) or moved or values.keys() != old.markers.keys()


def _is_gap(check: MarkerCheck) -> bool:
    """Whether a probe has returned None, or is back from that with nothing new."""
    if check.reading.fault or check.previous.failing_since is not None:
        return False
    is_first_value = check.known == UNKNOWN and not check.marker_state.condition
    if check.marker.is_builtin:  # memory has no value until the habitat first starts
        return is_first_value and check.marker.bands is not None
    is_back = check.before == UNKNOWN and (check.value == check.known or is_first_value)
    return check.value == UNKNOWN or is_back


def _move(check: MarkerCheck) -> Step:
    """The step for a changed value. After `unknown`, it is graded against the last known value."""
    unchanged = check.value == check.known
    if unchanged or check.reading.is_side_effect:
        return check.to_step("info")
    return check.to_step(check.marker.severity_of(check.known, check.value))


def _record_hosts(hosts: Hosts, before: Value | None, after: Value | None, now: int) -> Hosts:
    """Keep the last three hostnames, each with the time at which it first appeared."""
    for host in (before, after):
        if host is not None and (not hosts or hosts[-1][0] != host):
            hosts = (*hosts, (host, now))
    return hosts[-3:]


def alternating_hosts(hosts: Hosts, now: int) -> tuple[Value, Value] | None:
    """The two hosts, if the hostname went A, B, A within an hour: they share one instance."""
    match hosts:
        case ((first, _), (second, at), (third, _)) if (
            first == third and abs(now - at) <= SHARED_INSTANCE_WINDOW
        ):
            return first, second
    return None
