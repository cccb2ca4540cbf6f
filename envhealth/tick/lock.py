"""One tick of an instance at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from envhealth.infra import files
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.threads import Budget


@contextmanager
def one_at_a_time(budget: Budget, *, needed: bool) -> Iterator[bool]:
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
