"""A habitat with something on every page."""

import random
from datetime import UTC, datetime, timedelta

from freezegun import freeze_time

from envhealth import api
from envhealth.models import Incident
from tests.support.readings import GIB, MIB, tick

HISTORY = [
    (3000, {}),
    (2900, {"hub_version": "1.1.0", "boot_started_at": "2027-01-05T09:12:40+08:00"}),
    (1500, {"redis": "error"}),
    (1490, {"redis": "connected"}),
    (400, {"rss_band": 700 * MIB}),
    (95, {"postgres": "error", "disk_free_band": GIB // 2}),
    (65, {"disk_free_band": 6 * GIB}),
    (60, {"postgres": "connected"}),
    (4, {"mcp_connected": 2}),
]


def stage():
    now, readings = datetime.now(UTC), {"postgres": "connected", "redis": "connected"}
    with freeze_time(now) as clock:
        for minutes, moves in HISTORY:
            clock.move_to(now - timedelta(minutes=minutes))
            if minutes == 95:
                api.mark_read(
                    [row.pk for who in ("user", "agent") for row in api.list_notifications(who)]
                )
            readings |= moves
            tick(**readings)
    rng = random.Random(1)
    api.record_messages(
        {
            "conversation": day // 3 * 10 + rng.randrange(4),
            "role": "user",
            "at": now - timedelta(days=day),
        }
        for day in range(100)
        for _ in range(rng.randrange(5, 60 - day // 2))
    )


def stage_others(elsewhere, folder):
    """One instance with a full disk and unread alarms, and one whose ticks have stopped."""
    with elsewhere("west"), freeze_time(datetime.now(UTC) - timedelta(hours=5)):
        tick()
    with elsewhere("east", DISKS={"data": str(folder)}):
        tick(**{"data.disk_use": 0.98})
        for number in range(15):
            api.notify(f"The export of shop {number} failed", severity="critical", to="user")


def stage_long_names(configure):
    """Text that does not break by itself, here and on another instance."""
    path = "/srv/" + "a_very_long_folder_name/" * 6
    for instance in ("an_instance_with_a_name_that_is_as_long_as_allowed", ""):
        configure(INSTANCE=instance)
        tick(postgres="connected", redis="connected")
        tick(postgres="connected", redis="error", hub_version=path, disk_free_band=int(1.5 * GIB))
    api.notify(f"The backup of {path} failed", path * 2, source_ref=path, severity="warning")


def stage_incidents(count):
    """Closed incidents, spread over the last 30 days."""
    rng, now = random.Random(2), datetime.now(UTC)
    kinds = [
        ("redis", "critical", "error", "ConnectionError: Connection refused"),
        ("model.status", "warning", "failing", "6 of the last 7 calls failed: RateLimitError: 429"),
        ("memory_limit_band", "critical", "≥97%", ""),
        ("boot_started_at", "warning", "restarted", "probably out of memory"),
    ]
    for key, level, value, cause in rng.choices(kinds, k=count):
        ended = now - timedelta(minutes=rng.randrange(30 * 1440))
        began = ended - timedelta(minutes=rng.choice([0, 5, 20, 180]))
        facts = {"key": key, "level": level, "value": value, "cause": cause}
        Incident.objects.create(**facts, started_at=began, ended_at=ended)
