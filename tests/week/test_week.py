"""The recorded week. After a change of wording, run with `--snapshot-update` and read the diff."""

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from envhealth.markers import habitat
from envhealth.models import Incident
from tests.support.backups import wipe


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.mark.parametrize("language", ["en", "zh-hans"])
def test_every_word(sqlite, redis, week, settings, snapshot, language):
    settings.LANGUAGE_CODE, week.redis = language, redis
    assert week.play().transcript == snapshot(extension_class=TextFile)


@pytest.mark.long
@pytest.mark.parametrize("when", ["before_tick", "after_tick"])
def test_a_home_that_is_wiped_at_every_tick_changes_nothing(postgres, week, home, when):
    """Before a tick, only HOME has the latest outcomes of calls and jobs, so those are left out."""

    def lose_home():
        wipe(home)
        if week.machine.habitat.is_alive:
            habitat.renew()  # as a habitat that ticks itself does, every few seconds

    def play():
        week.configure(IGNORE=["model.status", "backup.status"] * (when == "before_tick"))
        said = [entry for entry in week.play().entries if entry.kind in ("notice", "push")]
        rows = Incident.objects.order_by("started_at", "key")
        return said, list(rows.values("key", "level", "value", "cause", "started_at", "ended_at"))

    said, incidents = play()
    week.forget()
    setattr(week, when, lose_home)
    assert play() == (said, incidents)
    assert (len(said) > 20, len(incidents) > 3) == (True, True)
