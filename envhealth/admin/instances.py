"""The other instances that share this database: their status, and retiring one."""

from collections.abc import Iterable

from django.db import transaction

from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.models import Baseline, Incident, PushRequest, Snapshot, StoredState
from envhealth.store.baseline import Copies
from envhealth.store.status import Status, status_of

TONES = ["critical", "warning", "well"]


def others() -> list[Overview]:
    """Each as it saw itself at its last tick. Those in trouble come first."""
    rows = StoredState.objects.exclude(instance=conf.instance).order_by("instance")
    found = [Overview(row.instance, _status(row)) for row in rows]
    return sorted(found, key=lambda overview: TONES.index(overview.tone))


def held_revisions(names: Iterable[str]) -> set[str]:
    """The identities of these instances' revisions whose notice has not been written yet."""
    states = [_status(row).state for row in StoredState.objects.filter(instance__in=names)]
    return {r.identity for state in states for r in state.unrecorded if r.awaits_notice}


def _status(row: StoredState) -> Status:
    copies = Copies()
    copies.add("database", row.document.encode())
    status = status_of(copies)
    status.ignored = ()  # its state follows its own IGNORE
    return status


def retire(name: str) -> None:
    """Delete its state, history and incidents. Its notices and activity are kept."""
    with transaction.atomic(conf.database):
        for model in (Baseline, Incident, StoredState, PushRequest, Snapshot):
            model.objects.filter(instance=name).delete()
