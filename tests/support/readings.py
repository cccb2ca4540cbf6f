"""Ticks with set readings, and what they leave in the inbox."""

from envhealth.api import run_tick
from envhealth.models import Notification

MIB, GIB = 1 << 20, 1 << 30
KEY = "anima:kv:env-health-baseline"

# The two servers are left out, so that they are really probed.
STEADY = {
    "hostname": "habitat-1",
    "os": "linux 6.1.0",
    "timezone": "Asia/Shanghai (local UTC+08:00)",
    "hub_version": "1.0.0",
    "boot_started_at": "2027-01-04T07:00:00+08:00",
    "rss_band": 300 * MIB,
    "mcp_connected": 3,
    "mcp_servers": 3,
    "disk_free_band": 6 * GIB,
    "memory_limit_band": 0.5,
}


def tick(**readings):
    return run_tick(STEADY | readings)


def tick_probing(*keys, **readings):
    """A tick in which these markers are really probed."""
    return run_tick({key: raw for key, raw in STEADY.items() if key not in keys} | readings)


def inbox(recipient="agent"):
    return list(Notification.objects.filter(recipient_kind=recipient).order_by("id"))


def titles(recipient="agent"):
    return [row.title for row in inbox(recipient)]


def steps_of(key):
    """Every step of one marker that the agent was told of, as (before, after)."""
    return [
        (step["before"], step["after"])
        for row in inbox()
        for change in row.payload["changes"]
        if change["key"] == key
        for step in change["steps"]
    ]
