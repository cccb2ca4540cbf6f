"""The order of a tick's steps, which is what lets it be killed between any two of them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, Self

from django.utils import translation
from msgspec import Struct
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.decision import Action, Decision
from envhealth.core.state import Change, LastTick, State, Value, undelivered, worst
from envhealth.infra import files, redis
from envhealth.infra.db import contained
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session
from envhealth.signals import environment_changed
from envhealth.store import history, inbox, payload
from envhealth.store.inbox import RECIPIENTS
from envhealth.tick.collect import Survey
from envhealth.tick.database import Database, do_chores, read_inbox_state
from envhealth.tick.push import Outside
from envhealth.tick.save import Store

logger = logging.getLogger("envhealth")


class TickResult(Struct, frozen=True):
    action: Action
    markers: dict[str, Value] = {}
    changes: tuple[Change, ...] = ()
    source_ref: str = ""
    unsaved: str = ""  # why no copy of the baseline could be saved
    critical: dict[str, Value] = {}

    @classmethod
    def of(cls, plan: Decision, unsaved: str) -> Self:
        state, notice = plan.state, plan.notice
        found = {key: state.track(key).condition for key in state.markers}
        return cls(
            plan.action,
            state.markers,
            notice.changes if notice else undelivered(state),
            notice.source_ref if notice else "",
            unsaved,
            {key: c.value for key, c in found.items() if c and c.level == "critical"},
        )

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


def logged(result: TickResult) -> TickResult:
    """For callers that have no exit status to tell of a failed save."""
    if result.unsaved:
        logger.error("%s", result.unsaved)
    return result


class Tick:
    """A `scheduled` tick logs a problem when it begins, and not every five minutes after."""

    def __init__(
        self, *, dry_run: bool = False, reset: bool = False, scheduled: bool = False
    ) -> None:
        if errors := conf.errors():
            raise errors[0]
        self._dry_run = dry_run
        self._reset = reset
        self._scheduled = scheduled

    def run(self, given: Mapping[str, object] | None = None) -> TickResult:
        with translation.override(conf.language), closing(Session()) as session:
            self._survey = survey = Survey(session, given, remember=not self._dry_run)
            redis.prepare()
            self._budget = budget = Budget()
            with _tick_lock(budget, needed=not self._dry_run) as is_alone:
                if not is_alone:
                    return TickResult("busy")
                survey.collect(budget, reset=self._reset)
                self._store = store = Store(budget, survey)
                self._database = database = Database(session, budget, down=survey.inbox_down)
                self._outside = Outside(budget, survey)

                old = store.load(repair=not self._dry_run) or database.history(history.latest)
                plan = self._decide(old)
                plan = self._foretell(plan) if self._dry_run else self._carry_out(old, plan)
            unsaved = store.failure

        problems = self._problems | store.problems
        if unsaved:  # one line says it all: SQLite in HOME has failed for the same cause
            del problems["home"]
            unsaved = " ".join([unsaved, *map(problems.pop, database.problems)])
        _log_problems(problems, old if self._scheduled else None)
        # Changes that are neither saved nor told will be found again by the next tick.
        if not self._dry_run and (not unsaved or plan.action == "notified"):
            _send_signal(plan)
        return TickResult.of(plan, unsaved)

    def _decide(self, old: State | None) -> Decision:
        present = self._survey.present(self._store.silence())
        if old is None or self._reset:
            return decision.begin(old, present)
        old, told = self._database.inbox(partial(read_inbox_state, old)) or (old, None)
        return decision.decide(old, present, told)

    def _foretell(self, plan: Decision) -> Decision:
        count = plan.notice and self._database.inbox(partial(inbox.count_delivered, plan.notice))
        return replace(plan, action="deduped") if count == len(RECIPIENTS) else plan

    def _carry_out(self, old: State | None, plan: Decision) -> Decision:
        """Save, deliver, push, record, and save again. A quiet tick needs only the last save."""
        now, registry, store = self._survey.now, self._survey.registry, self._store
        if old is None or plan.state.identity != old.identity or Outside.has_work(plan.state):
            self._save(plan.state)
        if plan.notice:
            deliver = partial(inbox.deliver, plan.notice, plan.state.markers, registry, now)
            plan = decision.conclude(plan, self._database.inbox(deliver), len(RECIPIENTS))

        state, told = plan.state, plan.action == "notified"
        self._outside.start(state, saved=not store.failure, told=told)
        if told or not store.is_stuck:
            state = do_chores(state, self._database, self._budget, now, store.uses_redis)
        state = self._outside.finish(state)
        self._budget.open_reserve()
        self._save(state)
        return plan

    def _save(self, state: State) -> None:
        last_tick = LastTick(self._survey.now, self._problems, self._survey.unreachable)
        self._store.save(replace(state, last_tick=last_tick))

    @property
    def _problems(self) -> dict[str, str]:
        return self._survey.problems | self._database.problems | self._outside.problems


@contextmanager
def _tick_lock(budget: Budget, *, needed: bool) -> Iterator[bool]:
    """Gives False if another tick is running."""
    with ExitStack() as stack:
        is_alone = True
        try:
            if needed:
                handle = budget.call("home", partial(files.lock, files.path("env-health", ".lock")))
                stack.callback(files.unlock, handle)
        except BlockingIOError:
            is_alone = False
        except (OSError, EnvhealthError):
            pass  # the save reports what is wrong with HOME, and the inbox settles races
        yield is_alone


def _log_problems(problems: dict[str, str], earlier: State | None) -> None:
    """Problems that the `earlier` tick already had are for debugging only."""
    known = earlier.last_tick.problems if earlier and earlier.last_tick else {}
    for subject, problem in problems.items():
        logger.log(logging.DEBUG if known.get(subject) == problem else logging.WARNING, problem)


def _send_signal(plan: Decision) -> None:
    if not plan.news:
        return
    with contained():  # a receiver's failed query must not abort the caller's transaction
        environment_changed.send_robust(
            sender=None,
            instance=conf.instance,
            severity=worst(change.severity for change in plan.news),
            **payload.build(plan.news, plan.state.markers),
        )
