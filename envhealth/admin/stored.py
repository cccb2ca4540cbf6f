"""Each instance's status, from the copy of its state that it keeps in the database.

The lists have the rows of every instance. Only its own state says what a key stands for there,
such as a job or a call, and what is wrong with it now.
"""

from collections.abc import Iterable

from envhealth.conf import conf
from envhealth.models import StoredState
from envhealth.store.baseline import Copies
from envhealth.store.status import Status, status_of


def status(instance: str) -> Status:
    return statuses([instance])[instance]


def statuses(instances: Iterable[str]) -> dict[str, Status]:
    """By name. An instance that has no copy gets an empty status."""
    found = {name: Status() for name in sorted(set(instances))}
    for row in StoredState.objects.filter(instance__in=found):
        found[row.instance] = _from_row(row)
    return found


def other_statuses() -> dict[str, Status]:
    rows = StoredState.objects.exclude(instance=conf.instance).order_by("instance")
    return {row.instance: _from_row(row) for row in rows}


def _from_row(row: StoredState) -> Status:
    copies = Copies()
    copies.add("database", row.document.encode())
    found = status_of(copies)
    found.ignored = ()  # its state follows its own IGNORE
    return found
