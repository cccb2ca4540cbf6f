"""The order of a tick's steps, which is what lets it be killed between any two of them."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace

from envhealth import clock, home, push
from envhealth.conf import conf
from envhealth.core import decision, outbox
from envhealth.core.changes import untold
from envhealth.core.decision import Action, Decision
from envhealth.core.severity import worst
from envhealth.core.state import Change, LastTick, State, Value
from envhealth.deadline import Budget
from envhealth.errors import EnvhealthError
from envhealth.inbox import wording
from envhealth.inbox.rows import RECIPIENTS
from envhealth.markers.registry import Registry
from envhealth.probes import collect
from envhealth.probes.collect import Readings
from envhealth.probes.habitat import Habitat
from envhealth.probes.scope import Scope
from envhealth.servers import redis
from envhealth.servers.session import Session
from envhealth.signals import environment_changed
from envhealth.tick.ledger import Ledger
from envhealth.tick.store import Store

logger = logging.getLogger("envhealth")


class TickResult(Struct, frozen=True):
    action: Action
    markers: dict[str, Value] = {}
    changes: tuple[Change, ...] = ()
    source_ref: str = ""
    unsaved: str = ""  # why no copy of the baseline could be saved

    @property
    def changed_keys(self) -> list[str]:
        return [change.key for change in self.changes]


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
        self._session = Session()
        self._habitat = Habitat(remember=not dry_run)
        self._markers = Registry()
        for error in self._markers.problems:
            raise error
        self._problems: dict[str, str] = {}
        redis.prepare()
        self._budget = Budget()
        self._ledger = Ledger(self._session, self._budget, self._problems)

    def run(self, given: Mapping[str, object] | None = None) -> TickResult:
        collect.validate(given or {}, self._markers)
        with ExitStack() as stack:
            stack.callback(self._session.close)
            if not self._dry_run and not self._lock(stack):
                return TickResult("busy")
            readings = self._collect(given or {})
            store = Store(self._budget, readings, self._problems)
            old = store.load(repair=not self._dry_run)
            now = clock.now()
            plan = self._decide(old, readings, now)
            if self._dry_run:
                result, news = self._foretell(plan), None
            else:
                is_new = old is None or plan.state.identity != old.identity
                result, news = self._carry_out(plan, store, now, save_first=is_new)
        self._log(old)
        if news:
            environment_changed.send_robust(
                sender=None,
                instance=conf.instance,
                severity=worst(change.severity for change in news),
                **wording.payload(news, result.markers),
            )
        return result

    def _lock(self, stack: ExitStack) -> bool:
        try:
            handle = self._budget.call("home", partial(home.lock, home.path("env-health", ".lock")))
        except BlockingIOError:
            return False
        except (OSError, EnvhealthError):
            return True  # the save reports what is wrong with HOME, and the inbox settles races
        stack.callback(home.unlock, handle)
        return True

    def _collect(self, given: Mapping[str, object]) -> Readings:
        readings = collect.collect(
            self._markers, given, Scope(self._session, self._habitat), self._budget.step
        )
        self._problems |= readings.problems
        if self._habitat.problem:
            self._problems["pidfile"] = self._habitat.problem
        return readings

    def _decide(self, old: State | None, readings: Readings, now: int) -> Decision:
        if old is None or self._reset:
            plan = decision.begin(old, readings.values({}), now, uuid4().hex)
        else:
            if old.pending and not readings.failed("postgres"):
                count = self._ledger.count(old.pending)
                old = old if count is None else decision.resolve(old, delivered=count > 0)
            values = readings.values(old.markers)
            plan = decision.decide(old, values, self._markers, now, uuid4().hex, dev=conf.dev)
        last_tick = LastTick(now, unreachable=readings.unreachable)
        return replace(plan, state=replace(plan.state, last_tick=last_tick))

    def _foretell(self, plan: Decision) -> TickResult:
        if plan.notice and self._ledger.count(plan.notice) == len(RECIPIENTS):
            return _result(plan, "deduped")
        return _result(plan, plan.action)

    def _carry_out(
        self, plan: Decision, store: Store, now: int, *, save_first: bool
    ) -> tuple[TickResult, tuple[Change, ...]]:
        """Return the result, and the changes that no earlier tick has announced."""
        action, news = plan.action, plan.news
        state = outbox.enqueue(plan.state, news if conf.notify_urls else (), self._markers, now)
        if save_first:
            store.save(state)

        if plan.notice:
            created = self._ledger.deliver(plan.notice, state, now)
            if created is None:
                action = "held"
            else:
                action = "notified" if created else "deduped"
                state = decision.resolve(state, delivered=True)
                if created < len(RECIPIENTS):  # a retry: the first try has pushed and signalled
                    state, news = replace(state, outbox=plan.state.outbox), ()

        pushes = push.Delivery(state, now, self._budget.left)
        if state.markers["postgres"] != "error" and (store.saved or not save_first):
            state = self._ledger.keep_house(state, now)
        state = pushes.finish(state, self._budget.left, self._problems)
        self._budget.open_reserve()
        store.save(state)

        if store.saved:
            return _result(plan, action), news
        unsaved = (
            f"The baseline was not saved. {self._problems.pop('home')}; "
            "make that folder writable, free some space, or choose another HOME."
        )
        self._problems.pop("history", None)
        # Unsaved and untold, the same changes will be found again by the next tick.
        return replace(_result(plan, action), unsaved=unsaved), news if action == "notified" else ()

    def _log(self, old: State | None) -> None:
        known = old.last_tick.problems if self._scheduled and old and old.last_tick else {}
        for subject, problem in self._problems.items():
            logger.log(logging.DEBUG if known.get(subject) == problem else logging.WARNING, problem)


def _result(plan: Decision, action: Action) -> TickResult:
    source_ref = plan.notice.source_ref if plan.notice else ""
    return TickResult(action, plan.state.markers, untold(plan.state), source_ref)
