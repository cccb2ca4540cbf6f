"""Reading what earlier versions stored. It is converted here, so the tick knows only today's form.

Format 2 had facts inside its causes. Format 1 also grew over three releases, so any part of it may
be missing. FreeAnima's is a flat object.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec
from django.utils import translation
from django.utils.translation import gettext as _
from msgspec import Struct
from msgspec.structs import replace

from envhealth import format_2
from envhealth.conf import conf
from envhealth.core.fields import Count, Level, Text, Time, Token, Value
from envhealth.core.lives import End, Life, ProcessLog
from envhealth.core.state import (
    FORMAT,
    TICKS,
    UNKNOWN,
    Alert,
    Change,
    Condition,
    DiskSamples,
    IncidentState,
    MarkerState,
    PushLog,
    Receipt,
    State,
    TargetLog,
    make_id,
    undelivered,
)
from envhealth.core.tracked import Run, Tracked
from envhealth.infra import clock
from envhealth.markers.calls.markers import CALL
from envhealth.markers.calls.rules import Outcome, add
from envhealth.markers.machine import VERSION
from envhealth.markers.processes.markers import process_name
from envhealth.markers.processes.sentences import of_ending
from envhealth.markers.registry import REQUIRED, Registry

FREEANIMA_ZONE = timezone(timedelta(hours=8))  # its start time has no offset


class _QueuedPush(Struct):
    at: Time
    changes: tuple[Change, ...]
    sent_to: tuple[Token, ...] = ()


class _Job(Struct):
    every: Count
    alive_at: Time  # its last success, or when it was first seen
    error: Text = ""


class _Calls(Struct):
    jobs: dict[Text, _Job] = {}
    failed_at: dict[Text, Time] = {}  # the last failure of each failing name that is no job


class _Track(Struct):
    trail: DiskSamples | None = None


class _Withdrawn(Struct):
    """The fields of format 1 that `State` no longer has."""

    alarms: dict[Text, Value] = {}  # the markers whose alarm was pushed, in version 0.1
    outbox: tuple[_QueuedPush, ...] = ()  # its messages that had not reached every target
    inbox_failure: Condition | None = None
    tracks: dict[Text, _Track] = {}
    observed: _Calls = msgspec.field(default_factory=_Calls)


class _Process(Struct):
    running_as: Value | None = None
    stop_cause: Text = ""
    ticks_itself: bool = False


class _SingleRun(Struct):
    running_since: Time | None = None
    process: Text = ""


class _Observed(Struct):
    processes: dict[Text, _Process] = {}
    tracked: dict[Text, _SingleRun] = {}


class _Format2(Struct):
    """The fields of format 2 that `State` no longer has."""

    observed: _Observed = msgspec.field(default_factory=_Observed)


def from_freeanima(document: dict[str, Any]) -> State:
    markers = {}
    for key in REQUIRED:
        with suppress(msgspec.ValidationError):
            markers[key] = msgspec.convert(document.get(key), Value)
    with suppress(KeyError, ValueError, OverflowError):
        started = datetime.fromisoformat(str(markers["boot_started_at"]))
        markers["boot_started_at"] = clock.iso(
            started.replace(tzinfo=started.tzinfo or FREEANIMA_ZONE)
        )
    return from_format_1({"markers": markers, "sequence": 0})


def from_format_2(document: dict[str, Any]) -> State:
    """This also converts the steps in `document` itself."""
    incidents = msgspec.convert(document, State).incidents
    try:
        for key, steps, place in _steps_in(document):
            periods = [
                format_2.Period(i.id, i.started_at, i.ended_at) for i in incidents if i.key == key
            ]
            steps[place] = format_2.step(key, steps[place], periods)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(_("it has a damaged step")) from error
    state = msgspec.convert(document, State)
    old = msgspec.convert(document, _Format2).observed
    logs = {
        key: _with_life(log, old.processes[key], state, key)
        for key, log in state.observed.processes.items()
    }
    tracked = {
        name: _with_failures(_with_run(known, old.tracked[name]))
        for name, known in state.observed.tracked.items()
    }
    return replace(
        state,
        format=FORMAT,
        observed=replace(state.observed, processes=logs, tracked=tracked),
        incidents=tuple(map(_incident_with_facts, state.incidents)),
        marker_states={key: _with_facts(key, found) for key, found in state.marker_states.items()},
    )


def _with_run(known: Tracked, old: _SingleRun) -> Tracked:
    if old.running_since is None:
        return known
    return replace(known, runs=(Run("", old.running_since, old.process),))


def _with_failures(known: Tracked) -> Tracked:
    """Count the latest series of failures, from the calls that were kept."""
    calls = [
        Outcome(at, known.error if has_failed else "", http_status=known.http_status)
        for at, has_failed in known.recent
    ]
    counted = add(replace(known, recent=(), failing_since=None), calls, known.last_at)
    return replace(
        known,
        refusal=counted.refusal,
        failures=counted.failures,
        first_failed_at=counted.first_failed_at,
        last_failed_at=counted.last_failed_at,
        recovered_at=counted.recovered_at,
    )


def _steps_in(document: dict[str, Any]) -> Iterator[tuple[str, Any, object]]:
    """Each step's marker, the list or dict that holds the step, and its place in that."""
    changes = [*document.get("held", ()), *(document.get("pending") or {}).get("changes", ())]
    changes += [change for push in document.get("outbox", ()) for change in push["changes"]]
    for change in changes:
        for number in range(len(change["steps"])):
            yield change["key"], change["steps"], number
    for key, alert in document.get("pushes", {}).get("alerts", {}).items():
        yield key, alert, "step"


def _with_life(log: ProcessLog, old: _Process, state: State, key: str) -> ProcessLog:
    seen_at = state.last_tick.at if state.last_tick else 0
    end = None
    if state.markers.get(key) == "stopped":
        gone_at = state.since.get(key, seen_at)
        end = replace(_end_from(old.stop_cause, gone_at), seen_at=gone_at, found_gone_at=gone_at)
    if loop := log.crash_loop:
        with translation.override(conf.language):
            log = replace(
                log, crash_loop=replace(loop, cause=of_ending(_end_from(loop.cause, seen_at)))
            )
    if old.running_as is None:
        return log
    return replace(
        log, life=Life(None, old.running_as, ticks=old.ticks_itself, end=end), seen_at=seen_at
    )


def _end_from(cause: str, at: int) -> End:
    """The cause of a stop was one of these words, or else a sentence."""
    ends = {
        "": End(is_lost=True),
        "version": End(is_lost=True),
        "on purpose": End(told_at=at),
        "reboot": End(booted_at=at),
        "memory": End(memory="certainly"),
        "probably memory": End(memory="probably"),
    }
    return ends.get(cause) or End(crash=cause)


def _incident_with_facts(incident: IncidentState) -> IncidentState:
    key, value, cause = incident.key, incident.value, incident.cause
    return replace(
        incident,
        cause=format_2.lasting_cause(key, value, cause),
        missing=tuple(format_2.missing(key, value, cause)),
        is_approximate=format_2.is_approximate(key),
        is_pause=key == TICKS,
    )


def _with_facts(key: str, marker_state: MarkerState) -> MarkerState:
    if (found := marker_state.condition) is None:
        return marker_state
    condition = replace(
        found,
        lasting_cause=format_2.lasting_cause(key, found.value, found.cause),
        missing=tuple(format_2.missing(key, found.value, found.cause)),
    )
    return replace(marker_state, condition=condition)


def from_format_1(document: dict[str, Any]) -> State:
    state = from_format_2(document)
    old = msgspec.convert(document, _Withdrawn)
    registry = Registry()
    registry.fit_to(state.markers)

    # Without VERSION, the marker had envhealth's own.
    if not conf.version and state.markers.get(VERSION.key) in ("0.1.0", "0.2.0"):
        state = replace(state, markers=state.markers | {VERSION.key: "not_configured"})
    if failure := old.inbox_failure:
        state = replace(
            state, inbox_failures=1, inbox_condition=None if failure.level == "ok" else failure
        )
    # Version 0.1 did not store which of a revision's changes were still to be reported.
    queued = (
        replace(r, unreported=r.unreported or tuple(r.changes)) if r.source_ref is None else r
        for r in state.unrecorded
    )
    state = _with_conditions(replace(state, unrecorded=tuple(queued)), registry)
    observed = replace(
        state.observed,
        processes=_process_logs(state) | state.observed.processes,
        tracked=_tracked(state, old.observed),
        disks={key: track.trail for key, track in old.tracks.items() if track.trail},
    )
    state = _with_incidents(replace(state, observed=observed))
    if old.alarms or old.outbox:
        return replace(state, pushes=_from_queue(state, old, registry))
    return replace(state, pushes=_with_sent_alerts(state.pushes, document))


def _with_conditions(state: State, registry: Registry) -> State:
    """The first release stored only values. A state from the old tables also has its incidents."""
    if state.marker_states:
        return state
    found = {}
    for key, value in state.markers.items():
        level = registry[key].level_of(value)
        if incident := state.open_incidents.get(key):
            level = incident.level if incident.value == value else level
        if level != "ok":
            since = incident.started_at if incident else state.since.get(key)
            condition = Condition(value, level, since, incident.cause if incident else "")
            found[key] = MarkerState(condition=condition)
    return replace(state, marker_states=found)


def _with_incidents(state: State) -> State:
    """Version 0.1 had no incidents, so each of its conditions gets one."""
    if state.incidents:
        return state
    opened = [
        IncidentState(make_id(key, began), key, found.level, found.value, began, cause=found.cause)
        for key in state.markers
        if (found := state.marker_state(key).condition) and (began := found.since)
    ]
    return replace(state, incidents=tuple(sorted(opened, key=lambda i: i.started_at)))


def _process_logs(state: State) -> dict[str, ProcessLog]:
    """Version 0.1 knew only each marker's value."""
    log = ProcessLog(version=state.markers.get(VERSION.key))
    logs = {}
    for key in state.markers:
        if process_name(key) is not None:
            value = state.known(key)
            logs[key] = _with_life(log, _Process(None if value == UNKNOWN else value), state, key)
    return logs


def _tracked(state: State, old: _Calls) -> dict[str, Tracked]:
    """The next tick adds the later outcomes from HOME."""
    tracked = {}
    for name, at in old.failed_at.items():
        found = state.marker_state(name + CALL).condition
        error = found.cause if found else "error"
        tracked[name] = Tracked("", at, ((at, True),), at, error, level="warning")
    for name, job in old.jobs.items():
        found = state.marker_state(name + CALL).condition
        at = (found.since if found and job.error else None) or job.alive_at
        known = Tracked("", at, ((at, bool(job.error)),), at if job.error else None, job.error)
        tracked[name] = replace(known, every=job.every, due_at=at + job.every)
    return {name: _with_failures(known) for name, known in tracked.items()}


def _with_sent_alerts(log: PushLog, document: dict[str, Any]) -> PushLog:
    """Version 0.2 kept the id of a sent alert in its marker's receipt."""
    targets = {}
    for digest, target in log.targets.items():
        receipts = document["pushes"]["targets"][digest].get("receipts", {})
        sent = {
            a.id: a.at for k, a in log.alerts.items() if receipts.get(k, {}).get("alert") == a.id
        }
        targets[digest] = replace(target, sent=target.sent | sent)
    return replace(log, targets=targets)


def _from_queue(state: State, old: _Withdrawn, registry: Registry) -> PushLog:
    """Version 0.1's alarms and waiting messages, as each target's log."""
    now = state.last_tick.at if state.last_tick else clock.now()
    newest = {change.key: (push, change) for push in old.outbox for change in push.changes}
    alerts = {
        key: Alert(make_id(key, push.at), push.at, step)
        for key, (push, change) in newest.items()
        if (step := change.steps[-1]).severity != "info"
        and registry[key].level_of(step.after) == "ok"
        and key not in state.open_incidents
    }
    targets = {}
    for digest in {"", *(digest for push in old.outbox for digest in push.sent_to)}:
        receipts, sent = {key: _alarm(state, key, now) for key in old.alarms}, {}
        for key, (push, change) in newest.items():
            if key not in alerts and digest not in push.sent_to:
                receipts[key] = Receipt(level=None, value=change.steps[0].before)
            elif key in alerts and digest in push.sent_to:
                sent[alerts[key].id] = push.at
        targets[digest] = TargetLog(receipts, sent=sent)
    return PushLog(targets, alerts)


def _alarm(state: State, key: str, now: int) -> Receipt:
    """The receipt of an alarm that was sent. One without a condition gets no recovery."""
    if incident := state.open_incidents.get(key):
        return Receipt(now, level=incident.level, value=incident.value, incident=incident.id)
    # Its recovery was waiting for the marker to settle, or for a silence to end.
    held = next((change for change in undelivered(state) if change.key == key), None)
    level: Level = "warning" if key in state.unstable or (held and held.silenced) else "ok"
    return Receipt(now, level=level, value=held.steps[0].before if held else None)
