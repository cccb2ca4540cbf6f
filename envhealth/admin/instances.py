"""The other instances that share this database: their status, and retiring one."""

from django.db import transaction

from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.models import Baseline, Incident, PushRequest, Snapshot, StoredState
from envhealth.store.baseline import Copies
from envhealth.store.status import status_of

TONES = ["critical", "warning", "well"]


def others() -> list[Overview]:
    """Each as it saw itself at its last tick. Those in trouble come first."""
    found = []
    for row in StoredState.objects.exclude(instance=conf.instance).order_by("instance"):
        copies = Copies()
        copies.add("database", row.document.encode())
        status = status_of(copies)
        status.ignored = ()  # its state follows its own IGNORE
        found.append(Overview(row.instance, status))
    return sorted(found, key=lambda overview: TONES.index(overview.tone))


def retire(name: str) -> None:
    """Delete its state, history and incidents. Its notices and activity are kept."""
    with transaction.atomic(conf.database):
        for model in (Baseline, Incident, StoredState, PushRequest, Snapshot):
            model.objects.filter(instance=name).delete()
