from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from envhealth.infra.clock import prompt_day_at


@pytest.mark.parametrize(
    "zone",
    [
        "America/New_York",
        "Europe/Berlin",
        "Australia/Lord_Howe",
        "America/Santiago",
        "Asia/Shanghai",
    ],
)
def test_a_year_has_one_rebuild_a_day(zone):
    zone = ZoneInfo(zone)
    start = datetime(2027, 1, 1, 12, tzinfo=zone).astimezone(UTC)
    moments = [start + timedelta(minutes=30 * n) for n in range(365 * 48)]
    days = [(moment.astimezone(zone), prompt_day_at(moment, zone)) for moment in moments]
    rebuilds = [(at, day - earlier) for (_, earlier), (at, day) in pairwise(days) if day != earlier]

    assert len({at.date() for at, _ in rebuilds}) == len(rebuilds) == 365
    assert {step for _, step in rebuilds} == {timedelta(days=1)}
    assert sum(f"{at:%H:%M}" != "02:00" for at, _ in rebuilds) <= 1  # the day that skips it
