"""The order of a tick's steps, which is what lets it be killed between any two of them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from django.utils import translation
from msgspec.structs import replace

from envhealth import home, push
from envhealth.conf import conf
from envhealth.core import decision
from envhealth.core.decision import Decision
from envhealth.core.severity import worst
from envhealth.core.state import LastTick, State
from envhealth.deadline import Budget
from envhealth.errors import EnvhealthError
from envhealth.inbox import delivery, payload
from envhealth.inbox.rows import RECIPIENTS
from envhealth.servers import redis
from envhealth.servers.session import Session
from envhealth.signals import environment_changed
from envhealth.tick import chores
from envhealth.tick.database import Database
from envhealth.tick.result import TickResult
from envhealth.tick.store import Store
from envhealth.tick.survey import Survey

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
            self._survey = Survey(session, given, remember=not self._dry_run)
            redis.prepare()
            self._budget = Budget()
            with self._lock() as is_ours:
                if not is_ours:
                    return TickResult("busy")
                self._survey.collect(self._budget)
                self._store = Store(self._budget, self._survey)
                self._database = Database(session, self._budget, down=self._survey.inbox_down)

                old = self._store.load(repair=not self._dry_run)
                plan = self._decide(old)
                plan = self._foretell(plan) if self._dry_run else self._carry_out(old, plan)
        self._announce(old, plan)
        return TickResult.of(plan, unsaved="" if self._dry_run else self._store.failure)

    def _decide(self, old: State | None) -> Decision:
        present = self._survey.present()
        if old is None or self._reset:
            return decision.begin(old or State(markers={}), present)
        if old.pending:
            count = self._database.inbox(partial(delivery.count, old.pending))
            old = old if count is None else decision.resolve(old, delivered=count > 0)
        return decision.decide(old, present)

    def _foretell(self, plan: Decision) -> Decision:
        count = plan.notice and self._database.inbox(partial(delivery.count, plan.notice))
        return replace(plan, action="deduped") if count == len(RECIPIENTS) else plan

    def _carry_out(self, old: State | None, plan: Decision) -> Decision:
        """Save, deliver, push, record, and save again."""
        now, registry = self._survey.now, self._survey.registry
        if old is None or plan.state.identity != old.identity:
            self._save(plan.state)
        if plan.notice:
            deliver = partial(delivery.deliver, plan.notice, plan.state.markers, registry, now)
            plan = decision.conclude(plan, self._database.inbox(deliver), len(RECIPIENTS))

        pushes = push.Delivery(plan.state, registry, now, self._budget.left)
        state = plan.state
        if not self._store.failure:
            state = chores.do(state, self._database, self._budget, now, self._store.uses_redis)
        state = pushes.finish(state, self._budget.left)
        self._budget.open_reserve()
        return replace(plan, state=self._save(state, pushes.problems))

    def _save(self, state: State, problems: Mapping[str, str] = {}) -> State:
        found = {**self._survey.problems, **self._database.problems, **problems}
        last_tick = LastTick(self._survey.now, found, self._survey.unreachable)
        return self._store.save(replace(state, last_tick=last_tick))

    def _announce(self, old: State | None, plan: Decision) -> None:
        """Log the problems, and send the signal."""
        if self._dry_run or plan.state.last_tick is None:
            problems = self._survey.problems | self._store.problems | self._database.problems
        else:
            problems = plan.state.last_tick.problems
        known = old.last_tick.problems if self._scheduled and old and old.last_tick else {}
        for subject, problem in problems.items():
            if not (subject == "home" and self._store.failure):  # the result has that one
                is_known = known.get(subject) == problem
                logger.log(logging.DEBUG if is_known else logging.WARNING, problem)
        # Changes that are neither saved nor told will be found again by the next tick.
        is_kept = not self._store.failure or plan.action == "notified"
        if plan.news and is_kept and not self._dry_run:
            environment_changed.send_robust(
                sender=None,
                instance=conf.instance,
                severity=worst(change.severity for change in plan.news),
                **payload.build(plan.news, plan.state.markers),
            )

    @contextmanager
    def _lock(self) -> Iterator[bool]:
        """False if another tick of this instance is running."""
        with ExitStack() as stack:
            is_ours = True
            try:
                if not self._dry_run:
                    take = partial(home.lock, home.path("env-health", ".lock"))
                    stack.callback(home.unlock, self._budget.call("home", take))
            except BlockingIOError:
                is_ours = False
            except (OSError, EnvhealthError):
                pass  # the save reports what is wrong with HOME, and the inbox settles races
            yield is_ours
