from pathlib import Path

import pytest
import tzdata

from envhealth import api
from envhealth.markers.calls import zones
from envhealth.markers.processes.system import MAX_PID
from tests.support.provider import Provider
from tests.support.readings import tick


@pytest.fixture(autouse=True)
def machine_in_shanghai(monkeypatch):
    zone = Path(tzdata.__file__).with_name("zoneinfo") / "Asia/Shanghai"
    monkeypatch.setattr(zones, "MACHINE_ZONE", zone)
    monkeypatch.setattr(zones, "FIRST_PID", MAX_PID - 1)  # no process has it, so none gives a TZ


@pytest.fixture
def at(clock, monkeypatch):
    """Tick at a time on a day of January, as if the ticks before it had been quiet."""
    monkeypatch.setattr("envhealth.tick.collect.find_pause", lambda *arguments: None)

    def at(when, *, run=None):
        clock.move_to(f"2027-01-{when}+08:00")
        if run is not None:
            api.track("backup").record(run or None)
        return tick().markers.get("backup.status")

    return at


@pytest.fixture
def provider():
    with Provider(0) as server:
        yield server
