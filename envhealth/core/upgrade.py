"""Converting what version 0.1 stored about pushes: its alarms, and its queue of messages."""

from msgspec.structs import replace

from envhealth.core import pushes
from envhealth.core.inputs import TickInput
from envhealth.core.state import Alert, Level, Receipt, State, make_id, undelivered


def carry_over_pushes(state: State, inputs: TickInput) -> State:
    """Turn them into receipts and alerts, at the first tick that has push targets."""
    if not inputs.targets or not (state.alarms or state.outbox):
        return state
    newest = {change.key: (push, change) for push in state.outbox for change in push.changes}

    alerts = {
        key: Alert(make_id(key, push.at), push.at, step)
        for key, (push, change) in newest.items()
        if (step := change.steps[-1]).severity != "info"
        and inputs.markers[key].level_of(step.after) == "ok"
        and key not in state.open_incidents
    }
    state = replace(state, pushes=replace(state.pushes, alerts=state.pushes.alerts | alerts))

    for digest in inputs.targets:
        receipts = {key: _alarm(state, key, inputs.now) for key in state.alarms}
        for key, (push, change) in newest.items():
            if key in alerts:
                receipts[key] = Receipt(alert=alerts[key].id if digest in push.sent_to else "")
            elif digest not in push.sent_to:
                receipts[key] = Receipt(level=None, value=change.steps[0].before)
        state = pushes.acknowledge(state, digest, receipts)
    return replace(state, alarms={}, outbox=())


def _alarm(state: State, key: str, now: int) -> Receipt:
    """The receipt of an alarm that was sent. One without a condition gets no recovery."""
    if incident := state.open_incidents.get(key):
        return Receipt(now, level=incident.level, value=incident.value, incident=incident.id)
    # Its recovery was waiting for the marker to settle, or for a silence to end.
    held = next((change for change in undelivered(state) if change.key == key), None)
    level: Level = "warning" if key in state.unstable or (held and held.silenced) else "ok"
    return Receipt(now, level=level, value=held.steps[0].before if held else None)
