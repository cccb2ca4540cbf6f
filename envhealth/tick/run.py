"""The tick. Its steps are ordered so that it can be killed between any two and lose nothing."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, Self

from django.utils import translation
from django.utils.translation import gettext as _
from msgspec import Struct
from msgspec.structs import replace

from envhealth.conf import conf, sandbox
from envhealth.core import conditions, decision, incidents, pushes
from envhealth.core.decision import Action, Decision
from envhealth.core.fields import Value
from envhealth.core.inputs import TickInput
from envhealth.core.observation import MAX_CAUSE
from envhealth.core.state import Change, Problems, State, undelivered, worst
from envhealth.core.text import shorten
from envhealth.infra import files, redis
from envhealth.infra.db import savepoints
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import TickConnection
from envhealth.markers import backup
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.registry import Registry
from envhealth.markers.scope import ProbeScope
from envhealth.signals import environment_changed
from envhealth.store import payload
from envhealth.store.inbox import RECIPIENTS
from envhealth.tick import heartbeat, retire
from envhealth.tick.collect import collect
from envhealth.tick.database import SUBJECTS, TickDatabase
from envhealth.tick.derive import derive
from envhealth.tick.push import Pusher
from envhealth.tick.save import BaselineStore
from envhealth.words import states
from envhealth.words.notices import Writer

LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}

logger = logging.getLogger("envhealth")
changes_logger = logging.getLogger("envhealth.changes")
# Without any handler, Python would print the records, and cron would mail them.
changes_logger.addHandler(logging.NullHandler())


class TickResult(Struct, frozen=True):
    """The outcome of a tick. `changes` are those that it delivered, or else those still held."""

    action: Action
    markers: dict[str, Value] = {}
    changes: tuple[Change, ...] = ()
    source_ref: str = ""
    unsaved: str = ""  # why no copy of the baseline could be saved
    critical: dict[str, str] = {}  # what is wrong with each critical marker
    title: str = ""  # of its changes

    @classmethod
    def of(cls, plan: Decision, registry: Registry, unsaved: str = "") -> Self:
        state, notice = plan.state, plan.notice
        found = {key: state.marker_state(key).condition for key in state.markers}
        changes = notice.changes if notice else undelivered(state)
        with translation.override(conf.language):
            title = Writer(registry, state.markers).title(changes)
            critical = {
                key: states.headline(registry[key], condition)
                for key, condition in found.items()
                if condition and condition.level == "critical"
            }
        source_ref = notice.source_ref if notice else ""
        return cls(plan.action, state.markers, changes, source_ref, unsaved, critical, title)

    @property
    def changed_keys(self) -> list[str]:
        return [change.key for change in self.changes]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `envhealth_tick --json` prints it."""
        return {
            "action": self.action,
            "changed_keys": self.changed_keys,
            "source_ref": self.source_ref,
            "markers": dict(self.markers),
        }


def run_tick(readings: Mapping[str, object] | None = None, dry_run: bool = False) -> TickResult:
    """Compare the environment with its baseline. `readings` replace the probes of their keys."""
    return logged(Tick(dry_run=dry_run).run(readings))


def tick_when_free() -> TickResult:
    """Run a tick, after waiting for one that is already running, as after a double click."""
    for _attempt in range(int(3 * conf.timeout / 0.1)):
        if (result := run_tick()).action != "busy":
            return result
        time.sleep(0.1)
    return run_tick()


def logged(result: TickResult) -> TickResult:
    """Log a failed save, for callers that cannot report it through an exit status."""
    if result.unsaved:
        logger.error("%s", result.unsaved)
    return result


@dataclass(frozen=True, kw_only=True)
class Tick:
    dry_run: bool = False
    reset: bool = False
    forget: Collection[str] = ()  # the keys of retired names and processes
    scheduled: bool = False  # log a problem only when it begins, and not every five minutes

    def run(self, given: Mapping[str, object] | None = None) -> TickResult:
        with self._prepare() as (registry, connection, budget), self._lock(budget) as acquired:
            if not acquired:
                return TickResult("busy")
            problems: Problems = {}

            # 1. Run the probes.
            habitat = Habitat(remember=not self.dry_run)
            scope = ProbeScope(connection, habitat)
            readings = collect(registry, given, scope, budget, problems, reset=self.reset)
            database = TickDatabase(connection, readings, budget, problems)
            store = BaselineStore(readings, database, budget, problems)

            # 2. Load the baseline, and decide what to report.
            old = store.load(repair=not self.dry_run)
            if self._mend_home(old, budget):
                old = retire.from_state(old, registry, self.forget)
                scope = ProbeScope(connection, habitat := Habitat(remember=True))
                readings = collect(registry, given, scope, budget, problems, earlier=readings)
            inputs = readings.tick_input(old)
            options = {"reset": self.reset, "writes": not self.dry_run}
            state = pushes.with_targets(old, inputs.targets)
            state, inputs = derive(state, inputs, registry, habitat, budget, problems, **options)
            plan = self._decide(state, inputs, database, store.in_database)
            if self.dry_run:
                return TickResult.of(_as_dry_run(plan, database, problems), registry)
            is_first = plan.action == "baseline_init"
            pusher = Pusher(inputs, database, budget, problems, recoveries_only=is_first)

            # 3. Save before anything is sent, so that the next tick can finish the job.
            if _has_changed(old, plan.state) or pusher.has_work(plan.state) or conf.heartbeat_url:
                store.save(plan.state)

            # 4. Write the notice to the inbox.
            if plan.notice:
                created = database.deliver(plan.notice, plan.state)
                plan = decision.conclude(plan, created, len(RECIPIENTS))
            state = _with_inbox_outcome(plan.state, inputs, problems)
            notified = plan.action == "notified"

            # 5. Send the pushes and the heartbeat, and write the incidents and the history.
            beat = None if store.save_failed else heartbeat.start(budget)
            pusher.start(state, saved=not store.save_failed)
            if notified or not store.save_failed:  # or each tick would add the same revision again
                is_in_step = (store.in_database or old).revision_identity == old.revision_identity
                state = database.write_rows(state, is_in_step=is_in_step)
                state = database.delete_expired_prompts(state)
            state = pusher.finish(state)
            heartbeat.finish(beat, budget, problems)

            # 6. Save the outcome. This is the only save that a quiet tick needs.
            store.save(state, is_last=True)
            unsaved = _explain_failed_save(problems) if store.save_failed else ""

        # 7. Log and send the signal. What was neither saved nor delivered is found again next time.
        _log_problems(problems, old if self.scheduled else None)
        if notified or not unsaved:
            _log_changes(plan, registry)
            _send_signal(plan)
        return TickResult.of(plan, registry, unsaved)

    @contextmanager
    def _prepare(self) -> Iterator[tuple[Registry, TickConnection, Budget]]:
        if errors := conf.fatal_errors():
            raise errors[0]
        with translation.override(conf.language), closing(TickConnection()) as connection:
            # These may import slow modules, which must not count against the budget.
            registry = Registry()
            redis.import_client()
            registry.jobs()
            yield registry, connection, Budget()

    @contextmanager
    def _lock(self, budget: Budget) -> Iterator[bool]:
        """Yield False if another tick of this instance is running."""
        with ExitStack() as stack:
            acquired = True
            try:
                if not self.dry_run:
                    stack.callback(files.unlock, budget.call("home", _take_lock))
            except BlockingIOError:
                acquired = False
            except (OSError, EnvhealthError):
                pass  # go on without it: the save reports HOME's fault, and the inbox deduplicates
            yield acquired

    def _mend_home(self, state: State, budget: Budget) -> bool:
        """Put back what HOME has lost, and take out what is retired. Return whether it changed."""
        has_changed = False
        if not (self.dry_run or self.reset):
            with suppress(OSError, EnvhealthError):  # the probes have reported a HOME that fails
                has_changed = budget.call("home", partial(backup.restore, state.observed.from_home))
        if self.forget:
            budget.call("home", partial(retire.from_home, self.forget))
        return has_changed or bool(self.forget)

    def _decide(
        self, state: State, inputs: TickInput, database: TickDatabase, in_database: State | None
    ) -> Decision:
        if self.reset or not state.markers:
            return decision.begin(state, inputs)
        state, inbox = database.read_inbox(state, in_database)
        return decision.decide(state, inputs, inbox)


def _take_lock() -> BinaryIO:
    files.claim()
    return files.lock(files.path("env-health", ".lock"))


def _has_changed(old: State, state: State) -> bool:
    return (state.identity, state.incidents) != (old.identity, old.incidents)


def _with_inbox_outcome(state: State, inputs: TickInput, problems: Problems) -> State:
    """While PostgreSQL reads `error`, the inbox is not tried, and its incident stays as it is."""
    if inputs.inbox_down:
        return state
    cause = shorten(problems.get("inbox", ""), MAX_CAUSE)
    return incidents.update(state, conditions.note_inbox_failure(state, cause, inputs.now), inputs)


def _as_dry_run(plan: Decision, database: TickDatabase, problems: Problems) -> Decision:
    if plan.notice and database.count_delivered(plan.notice) == len(RECIPIENTS):
        plan = replace(plan, action="deduped")
    _log_problems(problems, None)
    return plan


def _explain_failed_save(problems: Problems) -> str:
    """Move HOME's problem into one message, with those of a database on the same disk."""
    text = _(
        "The baseline was not saved. %(problem)s; "
        "make that folder writable, free some space, or choose another HOME."
    ) % {"problem": problems.pop("home")}
    return " ".join([text, *(problems.pop(name) for name in SUBJECTS if name in problems)])


def _log_problems(problems: Problems, earlier: State | None) -> None:
    """Problems that the `earlier` state already had are logged at DEBUG level only."""
    known = earlier.last_tick.problems if earlier and earlier.last_tick else {}
    for subject, problem in problems.items():
        logger.log(logging.DEBUG if known.get(subject) == problem else logging.WARNING, problem)


def _log_changes(plan: Decision, registry: Registry) -> None:
    if sandbox.current():  # a host's handler may write to a live log
        return
    for change in plan.news:
        with translation.override(conf.language):
            text = Writer(registry, plan.state.markers, change.steps[-1].at).body([change])
        details = {"instance": conf.instance, "key": change.key, "severity": change.severity}
        changes_logger.log(LOG_LEVELS[change.severity], "%s", text, extra=details)


def _send_signal(plan: Decision) -> None:
    if not plan.news:
        return
    with savepoints():  # a receiver's failed query must not abort the caller's transaction
        environment_changed.send_robust(
            sender=None,
            instance=conf.instance,
            severity=worst(change.severity for change in plan.news),
            **payload.to_json(payload.build(plan.news, plan.state.markers)),
        )
