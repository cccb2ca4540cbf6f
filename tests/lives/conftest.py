import pytest

from envhealth import api


class Day:
    """Moves the frozen clock through Tuesday 5 January 2027, and on."""

    def __init__(self, clock):
        self._clock = clock
        self.at("00:00")

    def at(self, time, day=5):
        self._clock.move_to(f"2027-01-{day:02}T{time}+08:00")

    def tick(self, time, day=5, **readings):
        self.at(time, day)
        return api.run_tick(readings)


@pytest.fixture
def day(clock, machine):
    return Day(clock)
