"""What a tick says in its own process, once its work is done: the log and the signal."""

import logging

from envhealth.conf import conf
from envhealth.core.decision import Decision
from envhealth.core.severity import worst
from envhealth.core.state import State
from envhealth.infra.db import contained
from envhealth.signals import environment_changed
from envhealth.store import payload

logger = logging.getLogger("envhealth")


def log(problems: dict[str, str], earlier: State | None) -> None:
    """Problems that the `earlier` tick already had are for debugging only."""
    known = earlier.last_tick.problems if earlier and earlier.last_tick else {}
    for subject, problem in problems.items():
        logger.log(logging.DEBUG if known.get(subject) == problem else logging.WARNING, problem)


def signal(plan: Decision) -> None:
    if not plan.news:
        return
    with contained():  # a receiver's failed query must not abort the caller's transaction
        environment_changed.send_robust(
            sender=None,
            instance=conf.instance,
            severity=worst(change.severity for change in plan.news),
            **payload.build(plan.news, plan.state.markers),
        )
