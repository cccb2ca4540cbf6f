"""The readings of the markers `<name>.status`, from the outcomes in HOME and the schedules."""

from msgspec.structs import replace

from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.inputs import TickInput
from envhealth.core.observation import Observation, as_cause
from envhealth.core.state import IncidentState, State
from envhealth.core.tracked import Tracked
from envhealth.infra import files
from envhealth.markers.calls import outcomes, rules, runs, sentences
from envhealth.markers.calls.jobs import Declared
from envhealth.markers.calls.markers import CALL
from envhealth.markers.calls.rules import Outcome, Verdict

VALUES = {"": "ok", "failing": "failing", "missed": "overdue", "hung": "overdue"}


def observe(
    state: State, inputs: TickInput, declared: Declared, *, reset: bool, writes: bool
) -> tuple[State, dict[str, Observation]]:
    """Return the state with its tracked names up to date, and the readings by marker key."""
    stored, now = state.observed.tracked, inputs.now
    names = sorted({*outcomes.names(), *stored, *declared.in_setting})
    tracked, readings, forgotten = {}, {}, set()
    claimed_at = files.claimed_at()
    lost_until = min(_lost_until(state, claimed_at), now)
    away = rules.time_away(state.last_tick, now, inputs.uptime)
    for name in names:
        earlier = stored.get(name, Tracked())
        known, new = _with_new_outcomes(name, earlier, now)
        schedule = declared.schedules.get(name)
        if schedule is None and earlier.schedule and declared.may_hide(name):
            tracked[name] = earlier  # its entry is wrong, so its marker waits as it is
            continue
        if (known.is_removed and name not in declared.in_setting) or (reset and not schedule):
            forgotten.add(name)
            continue
        if schedule := schedule or (rules.of_interval(known.every) if known.every else None):
            if lost_until and state.markers.get(name + CALL) != "overdue":
                known = rules.excuse(known, schedule, lost_until)
            known, trouble = rules.judge_job(earlier, known, schedule, now, inputs.pause, away)
        elif not earlier.schedule and now - known.last_at <= rules.FORGOTTEN_AFTER:
            if known.has_runs:
                known, trouble = rules.judge_job(earlier, known, rules.UNSCHEDULED, now, None)
            else:
                known, trouble = rules.judge_call(known, now)
        else:  # it has not been called for a long time, or is no longer declared
            forgotten.add(name)
            continue
        tracked[name] = known
        incident = state.open_incidents.get(name + CALL)
        readings[name + CALL] = _observation(earlier, known, new, trouble, incident)
    for name in forgotten if writes else ():
        outcomes.forget(name)
    observed = replace(state.observed, tracked=tracked, home_claimed_at=claimed_at)
    return replace(state, observed=observed), readings


def _observation(
    earlier: Tracked,
    known: Tracked,
    new: list[Outcome],
    trouble: Verdict,
    incident: IncidentState | None,
) -> Observation:
    """`incident` is the name's open one. Its times are the outcomes', and not the ticks'."""
    cause = as_cause(sentences.of_tracked(known, trouble))
    lasting = sentences.lasting_cause(known, trouble)
    found = Observation(VALUES[trouble], cause, lasting, level=known.level)
    if found.value == "overdue":
        return found
    if incident and incident.value == "overdue":
        found = replace(found, ended_at=rules.end_of_lateness(earlier, new))

    if incident and incident.value == "failing":
        # It may have joined several series of failures. One from version 0.3 has no count.
        count = incident.count + sum(bool(o.error) for o in new) if incident.count else 0
    elif trouble:
        count = known.failures
    else:
        return found
    return replace(
        found,
        count=count,
        began_at=known.first_failed_at,
        last_event_at=known.last_failed_at,
        recovered_at=known.recovered_at,
    )


def _lost_until(state: State, claimed_at: int) -> int:
    """If HOME was wiped after the last tick, the time up to which it may have held outcomes."""
    last, is_new = state.last_tick, state.observed.home_claimed_at not in (0, claimed_at)
    if not (last and is_new and claimed_at > last.at):
        return 0
    # If the old HOME had lasted any longer, another tick would have read it.
    return min(claimed_at, last.at + LONGEST_PAUSE)


def _with_new_outcomes(name: str, known: Tracked, now: int) -> tuple[Tracked, list[Outcome]]:
    """Also return the outcomes that were added."""
    new, has_gap = outcomes.read(name, known)
    if has_gap and new:  # the ends of its runs may be among those that are gone
        known = replace(known, runs=())
    if lost := runs.lost(rules.add(known, new, now).runs, now):
        # A process may have stored its outcome and ended since the file was read.
        new = [*outcomes.after(name, known), *lost]
    new = rules.without_repeats(known, new)
    known = rules.add(known, new, now)

    # A run whose end could never be seen from here is followed only until another has ended.
    last_end = max((outcome.at for outcome in new if not outcome.is_start), default=0)
    followed = tuple(run for run in known.runs if run.began >= last_end or runs.is_in_sight(run))
    return replace(known, runs=followed), new
