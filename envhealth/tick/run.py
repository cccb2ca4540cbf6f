"""The order of a tick's steps, which is what lets it be killed between any two of them."""

import logging
from collections.abc import Mapping
from contextlib import closing
from functools import partial

from django.utils import translation
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.decision import Decision
from envhealth.core.state import LastTick, State
from envhealth.inbox import delivery
from envhealth.infra import redis
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import Session
from envhealth.store import history
from envhealth.store.inbox import RECIPIENTS
from envhealth.tick import account, announce, chores
from envhealth.tick.collect import Survey
from envhealth.tick.database import Database
from envhealth.tick.lock import one_at_a_time
from envhealth.tick.push import Outside
from envhealth.tick.result import TickResult
from envhealth.tick.save import Store

logger = logging.getLogger("envhealth")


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
            with one_at_a_time(budget, needed=not self._dry_run) as is_alone:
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
        announce.log(problems, old if self._scheduled else None)
        # Changes that are neither saved nor told will be found again by the next tick.
        if not self._dry_run and (not unsaved or plan.action == "notified"):
            announce.signal(plan)
        return TickResult.of(plan, unsaved)

    def _decide(self, old: State | None) -> Decision:
        present = self._survey.present(self._store.silence())
        if old is None or self._reset:
            return decision.begin(old, present)
        old, told = self._database.inbox(partial(account.read, old)) or (old, None)
        return decision.decide(old, present, told)

    def _foretell(self, plan: Decision) -> Decision:
        count = plan.notice and self._database.inbox(partial(delivery.count, plan.notice))
        return replace(plan, action="deduped") if count == len(RECIPIENTS) else plan

    def _carry_out(self, old: State | None, plan: Decision) -> Decision:
        """Save, deliver, push, record, and save again. A quiet tick needs only the last save."""
        now, registry, store = self._survey.now, self._survey.registry, self._store
        if old is None or plan.state.identity != old.identity or Outside.has_work(plan.state):
            self._save(plan.state)
        if plan.notice:
            deliver = partial(delivery.deliver, plan.notice, plan.state.markers, registry, now)
            plan = decision.conclude(plan, self._database.inbox(deliver), len(RECIPIENTS))

        state, told = plan.state, plan.action == "notified"
        self._outside.start(state, saved=not store.failure, told=told)
        if told or not store.is_stuck:
            state = chores.do(state, self._database, self._budget, now, store.uses_redis)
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
