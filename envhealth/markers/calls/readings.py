"""The readings of the markers `<name>.status`, from the outcomes in HOME and the schedules."""

from msgspec.structs import replace

from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.inputs import TickInput
from envhealth.core.observation import Observation, as_cause
from envhealth.core.state import State
from envhealth.core.tracked import Tracked
from envhealth.infra import files
from envhealth.markers.calls import jobs, outcomes, rules, sentences
from envhealth.markers.calls.markers import CALL
from envhealth.markers.calls.rules import Outcome
from envhealth.markers.processes import system

VALUES = {"": "ok", "failing": "failing", "missed": "overdue", "hung": "overdue"}


def observe(
    state: State, inputs: TickInput, *, reset: bool, writes: bool
) -> tuple[State, dict[str, Observation]]:
    """Return the state with its tracked names up to date, and the readings by marker key."""
    stored, declared, now = state.observed.tracked, jobs.declared(), inputs.now
    names = sorted({*outcomes.names(), *stored, *declared.in_setting})
    tracked, readings, forgotten = {}, {}, set()
    claimed_at = files.claimed_at()
    lost_until = min(_lost_until(state, claimed_at), now)
    for name in names:
        earlier = stored.get(name, Tracked())
        known = _with_new_outcomes(name, earlier, now)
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
            known, trouble = rules.judge_job(earlier, known, schedule, now, inputs.pause)
        elif not earlier.schedule and now - known.last_at <= rules.FORGOTTEN_AFTER:
            if known.has_runs:
                known, trouble = rules.judge_job(earlier, known, rules.UNSCHEDULED, now, None)
            else:
                known, trouble = rules.judge_call(known, now)
        else:  # it has not been called for a long time, or is no longer declared
            forgotten.add(name)
            continue
        cause = as_cause(sentences.of_tracked(known, trouble))
        tracked[name] = known
        lasting = sentences.lasting_cause(known, trouble)
        readings[name + CALL] = Observation(VALUES[trouble], cause, lasting, level=known.level)
    for name in forgotten if writes else ():
        outcomes.forget(name)
    observed = replace(state.observed, tracked=tracked, home_claimed_at=claimed_at)
    return replace(state, observed=observed), readings


def _lost_until(state: State, claimed_at: int) -> int:
    """If HOME was wiped after the last tick, the time up to which it may have held outcomes."""
    last, is_new = state.last_tick, state.observed.home_claimed_at not in (0, claimed_at)
    if not (last and is_new and claimed_at > last.at):
        return 0
    # If the old HOME had lasted any longer, another tick would have read it.
    return min(claimed_at, last.at + LONGEST_PAUSE)


def _with_new_outcomes(name: str, known: Tracked, now: int) -> Tracked:
    known = rules.add(known, outcomes.after(name, known), now)
    if not (process := known.process) or not system.has_ended(process):
        return known
    # It may have stored its outcome and ended since the file was read.
    known = rules.add(known, outcomes.after(name, known), now)
    lost = Outcome(now, sentences.of_lost_run(), id=known.read_up_to)
    return rules.add(known, [lost], now) if known.process == process else known
