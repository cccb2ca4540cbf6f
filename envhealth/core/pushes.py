"""What to push: the difference between the incidents and what each target was last sent."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core import conditions, incidents
from envhealth.core.fields import Level, Value
from envhealth.core.inputs import TickInput
from envhealth.core.observation import NOT_MEASURED
from envhealth.core.state import (
    INBOX,
    UNKNOWN,
    Alert,
    Change,
    Condition,
    Event,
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
    keys -= {key for key, observed in inputs.observations.items() if observed.is_side_effect}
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


class _Backlog(Struct, frozen=True, kw_only=True):
    """One marker, as it is now and as one target last heard of it."""

    key: str
    condition: Condition | None
    incident: IncidentState | None  # the open one, or else the last
    last: Receipt
    missed: tuple[IncidentState, ...]
    unsent_alert: Alert | None

    @property
    def level(self) -> Level:
        return self.condition.level if self.condition else "ok"

    @property
    def has_news(self) -> bool:
        has_opened = self.condition and self.incident and self.incident.id != self.last.incident
        return bool(self.level != self.last.level or has_opened or self.missed or self.unsent_alert)


def _line(
    state: State, log: TargetLog, key: str, condition: Condition | None, inputs: TickInput
) -> Line | None:
    backlog = _backlog(state, log, key, condition)
    if not _is_due(backlog, state, inputs):
        return None
    step, earlier = _current_step(backlog, state, inputs), None
    if alert := backlog.unsent_alert:
        step, earlier = _with_alert(step, alert)
    elif backlog.has_news:
        step = _since_last_push(step, backlog, inputs)
    latest_alert = state.pushes.alerts.get(key)
    return Line(
        key,
        step,
        _receipt(backlog, step, inputs.now),
        backlog.missed,
        earlier,
        is_reminder=not backlog.has_news,
        alert=latest_alert.id if latest_alert else "",
    )


def _backlog(state: State, log: TargetLog, key: str, condition: Condition | None) -> _Backlog:
    last = log.receipts.get(key, Receipt())
    own = [incident for incident in state.incidents if incident.key == key and not incident.quiet]
    alert = state.pushes.alerts.get(key)
    is_unsent = alert is not None and condition is None and alert.id not in log.sent
    return _Backlog(
        key=key,
        condition=condition,
        incident=state.open_incidents.get(key) or (own[-1] if own else None),
        last=last,
        missed=_missed(own, last, log),
        unsent_alert=alert if is_unsent else None,
    )


def _missed(own: list[IncidentState], last: Receipt, log: TargetLog) -> tuple[IncidentState, ...]:
    """The closed incidents that came after the one in the last push."""
    own = sorted(own, key=lambda incident: incident.ended_at is None)  # whatever the clock did
    pushed = [n for n, i in enumerate(own) if last.incident in (i.id, *i.absorbed)]
    later = own[pushed[-1] + 1 :] if pushed else [i for i in own if i.started_at >= last.at]
    return tuple(i for i in later if i.ended_at is not None and i.id not in log.inherited)


def _is_due(backlog: _Backlog, state: State, inputs: TickInput) -> bool:
    # Good news about an unstable marker waits until it has settled.
    level, last = backlog.level, backlog.last
    is_good_news = level == "ok" or rank(level) < rank(last.level or "ok")
    if backlog.key in state.unstable and is_good_news and not backlog.unsent_alert:
        return False
    if backlog.has_news:
        return True
    return level == "critical" and 0 < inputs.remind_after <= abs(inputs.now - last.at)


def _receipt(backlog: _Backlog, step: Step, now: int) -> Receipt:
    """It is stored only if the line is sent."""
    return Receipt(
        at=now,
        serial=max(now, backlog.last.serial + 1),
        level=backlog.level,
        value=step.after,
        incident=backlog.incident.id if backlog.incident else backlog.last.incident,
    )


def _current_step(backlog: _Backlog, state: State, inputs: TickInput) -> Step:
    """A step that gives the marker's current value, and no earlier one."""
    key, condition = backlog.key, backlog.condition
    number = state.marker_state(key).reading
    if key == INBOX and condition is None:
        return Step(inputs.now, "ok", "ok", "info")
    if key not in state.markers and condition is None:
        return Step(inputs.now, UNKNOWN, UNKNOWN, "info", "left")
    if condition is None:
        return Step(inputs.now, state.markers[key], state.markers[key], "info", reading=number)

    event = _event_of_trouble(backlog, condition, state, inputs)
    observed = inputs.observations.get(key, NOT_MEASURED)
    step = Step(
        inputs.now if event == "failing" or condition.since is None else condition.since,
        condition.value,
        condition.value,
        worst([condition.level]),
        event,
        incident=backlog.incident.id if backlog.incident else "",
        level=condition.level,
        reading=number,
        cause=condition.cause,
        missing=condition.missing,
        refused=observed.fault == "refused",
    )
    return incidents.with_events(step, backlog.incident) if backlog.incident else step


def _event_of_trouble(
    backlog: _Backlog, condition: Condition, state: State, inputs: TickInput
) -> Event:
    key, last = backlog.key, backlog.last
    if key in state.unstable:
        return "unstable"
    is_value_fine = inputs.markers[key].level_of(condition.value) == "ok"
    if state.marker_state(key).probe_failed_too_long and is_value_fine:
        return "failing"
    if inputs.observations.get(key, NOT_MEASURED).fault and not condition.last_known:
        return "unreadable"
    if backlog.incident is None or backlog.incident.id != last.incident:
        return "opened"
    return "worsened" if rank(condition.level) > rank(last.level or "ok") else "moved"


def _with_alert(current: Step, alert: Alert) -> tuple[Step, Step | None]:
    """The step to push. If the marker has moved on since the alert, also the alert's own step."""
    if alert.step.after == current.after:
        return alert.step, None
    return replace(current, severity=alert.step.severity), alert.step


def _since_last_push(step: Step, backlog: _Backlog, inputs: TickInput) -> Step:
    """Start from the value that the target last had, and add the incident if that is over."""
    step = replace(step, before=_last_value(step, backlog, inputs))
    incident = backlog.incident
    if incident is None or incident.ended_at is None:
        return step
    step = incidents.with_ending(step, incident, inputs.pause)
    if step.lasted is not None or incident.was_unstable:  # or else its end is not known
        step = replace(step, at=incident.recovered_at or incident.ended_at)
    if step.event == "left":
        return step
    return replace(step, event="passed" if incident in backlog.missed else "ended")


def _last_value(step: Step, backlog: _Backlog, inputs: TickInput) -> Value:
    last, incident = backlog.last, backlog.incident
    is_over = step.level == "ok"
    if incident and is_over and inputs.markers[backlog.key].may_grow:
        return incident.value  # it has grown on since the last push
    if last.level != "ok" and last.value is not None and last.value != step.after:
        return last.value
    if incident and is_over:
        return incident.value
    is_first_push = incident is not None and incident.id != last.incident
    if incident and is_first_push and incident.before is not None:
        return incident.before
    return step.after


def _last_sent(log: TargetLog) -> int:
    return max((receipt.at for receipt in log.receipts.values()), default=0)
