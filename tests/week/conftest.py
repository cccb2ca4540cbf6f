from datetime import UTC

import pytest

from tests.support.machine import Machine
from tests.week.script import MONDAY, ZONE, Week


@pytest.fixture
def week(settings, home, webhook, configure, clock, monkeypatch, tree):
    """A project that has set only its release, where to push, and a scratch HOME."""
    settings.ROOT_URLCONF = "myproject.urls"
    settings.TIME_ZONE = ZONE.key
    settings.ENVHEALTH = {"HOME": home, "NOTIFY_URLS": [webhook.url]}
    # Its port is random, and would show in the cause of its outage.
    monkeypatch.setattr("redis.Connection._host_error", lambda self: "127.0.0.1:6379")
    clock.move_to(MONDAY.astimezone(UTC))
    return Week(clock, Machine(monkeypatch, tree), webhook, configure)
