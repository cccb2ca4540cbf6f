"""What to push: the difference between the incidents and what each target was last sent."""

from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions, ranges
from envhealth.core.inputs import TickInput
from envhealth.core.state import (
    INBOX,
    UNKNOWN,
    Alert,
    Change,
    Condition,
    Incident,
    PushLog,
    Receipt,
    State,
    Step,
    TargetLog,
    make_id,
    rank,
    worst,
)

RETRY_FOR = 6 * 3600  # for alerts and the host's notices, which no incident keeps alive
# The pauses before a message is repeated to a target of which only some recipients may have it.
REPEAT_PAUSES = (4 * 60, 16 * 60, 64 * 60, 4 * 3600)
MAX_TARGETS_REMOVED = 5  # how many logs are kept for targets that this tick does not have


class Line(Struct, frozen=True):
    """What one message says about one marker, and the receipt to store once it is sent."""

    key: str
    step: Step
    receipt: Receipt
    missed: tuple[Incident, ...] = ()  # they opened and closed without the target hearing of it
    earlier: Step | None = None  # an alert whose value the marker has left since
    is_reminder: bool = False
    is_repeat: bool = False

    @property
    def change(self) -> Change:
        return Change(self.key, (self.step,))


def add_alerts(old: State, state: State, changes: Iterable[Change], now: int) -> State:
    """Keep each warning or critical change that has no incident, and drop the expired ones."""
    alerts = {key: a for key, a in state.pushes.alerts.items() if abs(now - a.at) <= RETRY_FOR}
    for change in changes:
        key, step = change.key, change.steps[-1]
        if step.severity != "info" and key not in state.open_incidents:
            # A tick that cannot save finds the same change again, which then gets the same id.
            id_ = make_id(old.identity, key, step.after)
            alerts[key] = Alert(id_, now, replace(step, before=change.steps[0].before))
    return replace(state, pushes=replace(state.pushes, alerts=alerts))


def is_warming_up(state: State, change: Change, inputs: TickInput) -> bool:
    """Whether this is a move to an `ok` band, on the marker's first day of learning its range."""
    stats = state.marker_state(change.key).range_stats
    is_learning = stats is not None and inputs.now < stats.learning_until
    return is_learning and ranges.is_ordinary(inputs.markers[change.key], change.steps[-1].after)


def with_targets(state: State, digests: Collection[str], *, first_baseline: bool = False) -> State:
    """Start a log for each new target, and drop from the logs what is no longer needed."""
    if not digests:  # such as a tick from a shell that lacks the setting
        return state
    stored, ids = state.pushes.targets, [incident.id for incident in state.incidents]
    removed = [digest for digest in stored if digest not in digests]
    removed.sort(key=lambda digest: (_last_sent(stored[digest]), digest))
    targets = {digest: stored[digest] for digest in removed[-MAX_TARGETS_REMOVED:]}
    past_alerts = {key: Receipt(alert=alert.id) for key, alert in state.pushes.alerts.items()}
    for digest in digests:
        log = stored.get(digest) or TargetLog(past_alerts, tuple(ids))
        inherited = set(log.inherited)
        if first_baseline:
            inherited |= {incident.id for incident in state.open_incidents.values()}
        targets[digest] = replace(log, inherited=tuple(sorted(inherited.intersection(ids))))
    return replace(state, pushes=replace(state.pushes, targets=targets))


def due(state: State, digest: str, inputs: TickInput) -> list[Line]:
    """The lines that this target should be sent now."""
    log, current = state.pushes.targets[digest], conditions.current(state, inputs.markers)
    keys = {*log.receipts, *state.pushes.alerts, *(incident.key for incident in state.incidents)}
    keys -= {key for key, reading in inputs.readings.items() if reading.is_side_effect}
    lines = (_line(state, log, key, current.get(key), inputs) for key in sorted(keys))
    return [line for line in lines if line and not inputs.muting(line.key)]


def acknowledge(state: State, digest: str, receipts: dict[str, Receipt]) -> State:
    log = state.pushes.targets[digest]
    targets = state.pushes.targets | {digest: replace(log, receipts=log.receipts | receipts)}
    return replace(state, pushes=replace(state.pushes, targets=targets))


def is_repeat_due(receipt: Receipt, now: int) -> bool:
    """Repeats get rarer, and go on past the last of REPEAT_PAUSES only while trouble lasts."""
    count, most = receipt.partial_sends, len(REPEAT_PAUSES)
    if count == 0 or (count > most and receipt.level == "ok"):
        return False
    return abs(now - receipt.at) >= REPEAT_PAUSES[min(count, most) - 1]


def merge(own: PushLog, other: PushLog) -> PushLog:
    """Combine the state's log with the database's. Either may be the newer for any one marker."""
    targets = own.targets | other.targets
    for digest in own.targets.keys() & other.targets.keys():
        ours, theirs = own.targets[digest], other.targets[digest]
        pairs = [*theirs.receipts.items(), *ours.receipts.items()]
        # If only one copy inherited an incident, the other was lost then, and may have pushed it.
        targets[digest] = TargetLog(
            dict(sorted(pairs, key=lambda pair: pair[1].serial)),
            tuple(id_ for id_ in ours.inherited if id_ in theirs.inherited),
        )
    alerts = sorted([*other.alerts.items(), *own.alerts.items()], key=lambda pair: pair[1].at)
    return PushLog(targets, dict(alerts))


def _line(
    state: State, log: TargetLog, key: str, condition: Condition | None, inputs: TickInput
) -> Line | None:
    now, last = inputs.now, log.receipts.get(key, Receipt())
    level = condition.level if condition else "ok"
    own = [incident for incident in state.incidents if incident.key == key and not incident.quiet]
    incident = state.open_incidents.get(key) or (own[-1] if own else None)
    missed = _missed(own, last, log)
    alert = None if condition else state.pushes.alerts.get(key)

    # 1. Good news about an unstable marker waits until it has settled.
    has_alert = alert is not None and alert.id != last.alert
    is_good_news = level == "ok" or rank(level) < rank(last.level or "ok")
    if key in state.unstable and is_good_news and not has_alert:
        return None

    # 2. Without news, there may still be a reminder or a repeat to send.
    has_opened = bool(condition and incident and last.incident != incident.id)
    is_news = bool(level != last.level or has_opened or missed or has_alert)
    is_repeat = not is_news and is_repeat_due(last, now)
    is_reminder = (
        not is_news and level == "critical" and 0 < inputs.remind_after <= abs(now - last.at)
    )
    if not (is_news or is_repeat or is_reminder):
        return None

    # 3. Say what is true now, starting from the value that the target last had.
    step, earlier = _current_step(state, key, condition, inputs), None
    if alert and (has_alert or (is_repeat and alert.at <= last.at)):
        step, earlier = _with_alert(step, alert)
    elif is_repeat and last.before is not None:
        step = replace(step, before=last.before)
    elif is_news:
        step = _since_last_push(step, last, incident, condition)
    if condition and step.before == step.after and not step.kind:
        step = replace(step, kind="joined")

    # 4. Prepare the receipt, which is stored only if the line is sent.
    receipt = Receipt(
        at=now,
        serial=max(now, last.serial + 1),
        level=level,
        before=step.before,
        value=step.after,
        incident=incident.id if incident else last.incident,
        alert=state.pushes.alerts[key].id if key in state.pushes.alerts else "",
        partial_sends=0 if is_news else last.partial_sends,
    )
    return Line(key, step, receipt, missed, earlier, is_reminder, is_repeat)


def _missed(own: list[Incident], last: Receipt, log: TargetLog) -> tuple[Incident, ...]:
    """The closed incidents that came after the one in the last push."""
    pushed = [n for n, i in enumerate(own) if last.incident in (i.id, *i.absorbed)]
    later = own[pushed[-1] + 1 :] if pushed else [i for i in own if i.started_at >= last.at]
    return tuple(i for i in later if i.ended_at is not None and i.id not in log.inherited)


def _current_step(state: State, key: str, condition: Condition | None, inputs: TickInput) -> Step:
    """A step that gives the marker's current value, and no earlier one."""
    marker_state, reading = state.marker_state(key), inputs.readings.get(key)
    if condition is None:
        value = "ok" if key == INBOX else state.markers.get(key, UNKNOWN)
        step = Step(inputs.now, value, value, "info", reading=marker_state.reading)
        return step if key in state.markers or key == INBOX else replace(step, kind="left")
    is_failing = marker_state.overdue and inputs.markers[key].level_of(condition.value) == "ok"
    return Step(
        inputs.now if is_failing or condition.since is None else condition.since,
        condition.value,
        condition.value,
        worst([condition.level]),
        note="unstable" if key in state.unstable else "",
        kind="failing" if is_failing else "",
        reading=marker_state.reading,
        cause=condition.cause,
        refused=reading is not None and reading.fault == "refused",
    )


def _with_alert(current: Step, alert: Alert) -> tuple[Step, Step | None]:
    """The step to push. If the marker has moved on since the alert, also the alert's own step."""
    if alert.step.after == current.after:
        return alert.step, None
    return replace(current, severity=alert.step.severity), alert.step


def _since_last_push(
    step: Step, last: Receipt, incident: Incident | None, condition: Condition | None
) -> Step:
    """Add the earlier value to the step and, if the incident is over, its duration and cause."""
    before = last.value if last.level != "ok" and last.value != step.after else None
    if incident and before is None:
        before = incident.before if condition else incident.value
    if incident and incident.ended_at is not None:
        lasted = incident.ended_at - incident.started_at
        step = replace(step, at=incident.ended_at, lasted=lasted, former_cause=incident.cause)
    return step if before is None else replace(step, before=before)


def _last_sent(log: TargetLog) -> int:
    return max((receipt.at for receipt in log.receipts.values()), default=0)
