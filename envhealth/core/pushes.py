"""What to push: the difference between the incidents and what each target was last sent."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions, incidents
from envhealth.core.inputs import TickInput
from envhealth.core.state import (
    INBOX,
    UNKNOWN,
    Alert,
    Change,
    Condition,
    IncidentState,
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
MAX_TARGETS_REMOVED = 5  # how many logs are kept for targets that this tick does not have


class Line(Struct, frozen=True):
    """What one message says about one marker, and the receipt to store once it is sent."""

    key: str
    step: Step
    receipt: Receipt
    missed: tuple[IncidentState, ...] = ()  # over before the target could hear of them
    earlier: Step | None = None  # an alert whose value the marker has left since
    is_reminder: bool = False
    alert: str = ""  # the id of the marker's alert, which this line settles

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


def with_targets(state: State, digests: Collection[str], *, first_baseline: bool = False) -> State:
    """Start a log for each new target, and drop from the logs what is no longer needed."""
    if not digests:  # such as a tick from a shell that lacks the setting
        return state
    stored, ids = state.pushes.targets, [incident.id for incident in state.incidents]
    removed = [digest for digest in stored if digest and digest not in digests]
    removed.sort(key=lambda digest: (_last_sent(stored[digest]), digest))
    targets = {digest: stored[digest] for digest in removed[-MAX_TARGETS_REMOVED:]}
    past_alerts = {alert.id: alert.at for alert in state.pushes.alerts.values()}
    for digest in digests:
        log = stored.get(digest) or stored.get("") or TargetLog({}, tuple(ids), past_alerts)
        inherited = set(log.inherited)
        if first_baseline:
            inherited |= {incident.id for incident in state.open_incidents.values()}
        targets[digest] = replace(log, inherited=tuple(sorted(inherited.intersection(ids))))
    return replace(state, pushes=replace(state.pushes, targets=targets))


def due(state: State, digest: str, inputs: TickInput) -> list[Line]:
    """The lines that this target should be sent now."""
    log, current = state.pushes.targets[digest], conditions.current(state)
    keys = {*log.receipts, *state.pushes.alerts, *(incident.key for incident in state.incidents)}
    keys -= {key for key, reading in inputs.readings.items() if reading.is_side_effect}
    lines = (_line(state, log, key, current.get(key), inputs) for key in sorted(keys))
    return [line for line in lines if line and not inputs.muting(line.key)]


def acknowledge(
    state: State, digest: str, lines: Sequence[Line], notices: Iterable[str], now: int
) -> State:
    """Record that the target was sent these lines, and the host's notices with these ids."""
    log = state.pushes.targets[digest]
    sent = {id_: at for id_, at in log.sent.items() if abs(now - at) <= 2 * RETRY_FOR}
    sent |= dict.fromkeys([*notices, *(line.alert for line in lines if line.alert)], now)
    log = replace(log, receipts=log.receipts | {n.key: n.receipt for n in lines}, sent=sent)
    targets = state.pushes.targets | {digest: log}
    return replace(state, pushes=replace(state.pushes, targets=targets))


def merge(own: PushLog, other: PushLog) -> PushLog:
    """Combine two copies of the log. Either may be the newer for any one marker."""
    targets = own.targets | other.targets
    for digest in own.targets.keys() & other.targets.keys():
        ours, theirs = own.targets[digest], other.targets[digest]
        pairs = [*theirs.receipts.items(), *ours.receipts.items()]
        # If only one copy inherited an incident, the other was lost then, and may have pushed it.
        targets[digest] = TargetLog(
            dict(sorted(pairs, key=lambda pair: pair[1].serial)),
            tuple(id_ for id_ in ours.inherited if id_ in theirs.inherited),
            ours.sent | theirs.sent,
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
    alert = state.pushes.alerts.get(key)

    # 1. Good news about an unstable marker waits until it has settled.
    has_alert = alert is not None and condition is None and alert.id not in log.sent
    is_good_news = level == "ok" or rank(level) < rank(last.level or "ok")
    if key in state.unstable and is_good_news and not has_alert:
        return None

    # 2. Without news, there may still be a reminder to send.
    has_opened = bool(condition and incident and last.incident != incident.id)
    is_news = bool(level != last.level or has_opened or missed or has_alert)
    if not (is_news or (level == "critical" and 0 < inputs.remind_after <= abs(now - last.at))):
        return None

    # 3. Say what is true now, starting from the value that the target last had.
    step, earlier = _current_step(state, key, condition, inputs), None
    if alert and has_alert:
        step, earlier = _with_alert(step, alert)
    elif is_news:
        step = _since_last_push(step, last, incident, inputs)
    if condition and step.before == step.after and not step.reason:
        step = replace(step, reason="joined")
    elif missed and missed[-1].id == step.incident and not step.reason:
        step = replace(step, reason="missed")

    # 4. Prepare the receipt, which is stored only if the line is sent.
    receipt = Receipt(
        at=now,
        serial=max(now, last.serial + 1),
        level=level,
        value=step.after,
        incident=incident.id if incident else last.incident,
    )
    return Line(key, step, receipt, missed, earlier, not is_news, alert.id if alert else "")


def _missed(own: list[IncidentState], last: Receipt, log: TargetLog) -> tuple[IncidentState, ...]:
    """The closed incidents that came after the one in the last push."""
    own = sorted(own, key=lambda incident: incident.ended_at is None)  # whatever the clock did
    pushed = [n for n, i in enumerate(own) if last.incident in (i.id, *i.absorbed)]
    later = own[pushed[-1] + 1 :] if pushed else [i for i in own if i.started_at >= last.at]
    return tuple(i for i in later if i.ended_at is not None and i.id not in log.inherited)


def _current_step(state: State, key: str, condition: Condition | None, inputs: TickInput) -> Step:
    """A step that gives the marker's current value, and no earlier one."""
    marker_state, reading = state.marker_state(key), inputs.readings.get(key)
    if condition is None:
        value = "ok" if key == INBOX else state.markers.get(key, UNKNOWN)
        step = Step(inputs.now, value, value, "info", reading=marker_state.reading)
        return step if key in state.markers or key == INBOX else replace(step, reason="left")
    own_level = inputs.markers[key].level_of(condition.value)
    is_failing = marker_state.probe_failed_too_long and own_level == "ok"
    return Step(
        inputs.now if is_failing or condition.since is None else condition.since,
        condition.value,
        condition.value,
        worst([condition.level]),
        stability="unstable" if key in state.unstable else "",
        reason="failing" if is_failing else "",
        reading=marker_state.reading,
        cause=condition.cause,
        level=condition.level,
        refused=reading is not None and reading.fault == "refused",
    )


def _with_alert(current: Step, alert: Alert) -> tuple[Step, Step | None]:
    """The step to push. If the marker has moved on since the alert, also the alert's own step."""
    if alert.step.after == current.after:
        return alert.step, None
    return replace(current, severity=alert.step.severity), alert.step


def _since_last_push(
    step: Step, last: Receipt, incident: IncidentState | None, inputs: TickInput
) -> Step:
    """Add the earlier value to the step and, if the incident is over, its duration and cause."""
    before = last.value if last.level != "ok" and last.value != step.after else None
    if incident and step.level == "ok" and inputs.markers[incident.key].may_grow:
        before = None  # it has grown on since the last push
    if incident and before is None:
        before = incident.value if step.level == "ok" else incident.before
    if incident and incident.ended_at is not None:
        step = incidents.with_ending(step, incident, inputs.pause)
        if step.lasted is not None or incident.was_unstable:  # or else its end is not known
            step = replace(step, at=incident.ended_at)
        if inputs.markers[incident.key].level_of(incident.value) == "ok" and not step.reason:
            step = replace(step, reason="returned")
    elif incident and incident.id == last.incident and last.value == step.after and not step.reason:
        return replace(step, reason="worsened")
    return step if before is None else replace(step, before=before)


def _last_sent(log: TargetLog) -> int:
    return max((receipt.at for receipt in log.receipts.values()), default=0)
