"""The stages that each marker goes through at each tick. A new rule is a new stage."""

from collections.abc import Callable

from msgspec.structs import replace

from envhealth.core import conditions, flapping, ranges
from envhealth.core.inputs import Case, Present
from envhealth.core.state import UNKNOWN, Change, Hosts, State, Step, Value, rank, worst

SHARED_INSTANCE_WINDOW = 3600


def compare(case: Case) -> Case:
    """Find the step that the marker has taken, if any."""
    condition = case.track.condition
    level = worst([condition.level] if condition else [])
    flap = flapping.age(case.flap, case.now)
    step = None
    if case.before is None or (case.was.ignored and case.value == case.before):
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
    ignored = case.muting == "ignored"
    track = replace(
        case.track, condition=None if ignored else case.track.condition, ignored=ignored
    )
    return replace(case, track=track, flap=None, step=None)


def damp(case: Case) -> Case:
    """Tell of a marker that keeps changing once as unstable, and once as settled."""
    if case.step is None or case.step.silenced:
        return case
    if case.step.note == "settled":
        return replace(case, flap=None)
    # Only the way into `unknown` counts, so that one gap in the readings is one change.
    is_harmless = ranges.is_routine(case.marker, case.step) or case.step.before == UNKNOWN
    if is_harmless and not (case.flap and case.flap.unstable):
        return case
    flap, step = flapping.damp(case.flap, case.step)
    return replace(case, flap=flap, step=step)


STAGES: tuple[Callable[[Case], Case], ...] = (conditions.judge, compare, ranges.learn, mute, damp)


def follow(old: State, present: Present) -> tuple[State, tuple[Change, ...], bool]:
    """Take every marker through the stages. The flag says whether the history has to know."""
    cases = {key: present.case(old, key) for key in present.readings}
    for stage in STAGES:
        cases = {key: stage(case) for key, case in cases.items()}

    # Trouble does not end because its marker has gone missing.
    missing = [k for k in old.markers if k not in cases and present.is_awaited(k)]
    missing = [key for key in missing if old.track(key).condition]
    values = {k: case.value for k, case in cases.items()} | {k: old.markers[k] for k in missing}
    since = {
        k: old.since.get(k) if v == old.markers.get(k) else present.now for k, v in values.items()
    }
    host = present.host_key
    state = replace(
        old,
        markers=values,
        since={key: at for key, at in since.items() if at is not None},
        tracks={key: cases[key].track if key in cases else old.track(key) for key in values},
        flaps={key: case.flap for key, case in cases.items() if case.flap},
        hosts=_record_hosts(old.hosts, old.markers.get(host), values.get(host), present.now),
    )
    steps = {key: case.step for key, case in cases.items() if case.step}
    found = tuple(Change(key, (steps[key],), 0, steps[key].silenced) for key in sorted(steps))
    moved = any(case.value != case.before and not case.within_range for case in cases.values())
    return state, found, bool(found) or moved or values.keys() != old.markers.keys()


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


def _record_hosts(hosts: Hosts, before: Value | None, after: Value | None, now: int) -> Hosts:
    """Keep the last three hosts, each with the time at which it took over."""
    for host in (before, after):
        if host is not None and (not hosts or hosts[-1][0] != host):
            hosts = (*hosts, (host, now))
    return hosts[-3:]


def alternating_hosts(hosts: Hosts, now: int) -> tuple[Value, Value] | None:
    match hosts:
        case ((first, _), (second, at), (third, _)) if (
            first == third and abs(now - at) <= SHARED_INSTANCE_WINDOW
        ):
            return first, second
    return None
