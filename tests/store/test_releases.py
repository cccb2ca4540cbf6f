"""A database, a Redis and a HOME that each release wrote open whole.

Each folder in released/ that is named for a commit was written by it, from one script: a few
messages, a range, a full disk whose alarm was pushed to two targets, and a new version. Where the
release had them, there are also messages that wait, a silence on the version, a job, a failing
provider, and a notice that only the first target took.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection

from envhealth import api
from envhealth.activity.source import Counts
from envhealth.infra.push_targets import Target
from envhealth.store import baseline
from tests.support.readings import GIB, MIB, inbox, tick, titles
from tests.support.webhook import Webhook

RELEASED = Path(__file__).with_name("released")
MIGRATIONS = {"e377d5e": "0001", "ecfa8a7": "0004", "1b7122f": "0005"}
AS_IT_WAS = {"hub_version": "2", "rss_band": 700 * MIB, "disk_free_band": 700 * MIB}


@pytest.fixture
def second(webhook, configure, monkeypatch):
    """A second target. The two stand in for the URLs that the samples were pushed to."""
    with Webhook() as second:
        configure(NOTIFY_URLS=[webhook.url, second.url])
        urls = [b"json://127.0.0.1:18080/one", b"json://127.0.0.1:18080/two"]
        digest = property(lambda target: hashlib.sha256(urls[target.number - 1]).hexdigest()[:8])
        monkeypatch.setattr(Target, "digest", digest)
        yield second


@pytest.fixture
def upgrade(sqlite, redis, home, clock):
    def upgrade(release, stores=("redis", "home")):
        call_command("migrate", "envhealth", MIGRATIONS[release], verbosity=0)
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            database.executescript((RELEASED / release / "rows.sql").read_text())
        call_command("migrate", verbosity=0)
        if "home" in stores:
            shutil.copytree(RELEASED / release / "home", home)
        if "redis" in stores:
            for key, value in json.loads((RELEASED / release / "redis.json").read_text()).items():
                redis.call("SET", key, value)
        clock.move_to("2027-01-04T04:30Z")

    return upgrade


@pytest.mark.parametrize(
    ("release", "stores"),
    [
        *((release, [store]) for release in MIGRATIONS for store in ("redis", "home")),
        *((release, ["redis", "home"]) for release in MIGRATIONS),
    ],
)
def test_an_open_alarm_is_not_repeated_and_gets_its_recovery(
    upgrade, webhook, second, clock, release, stores
):
    upgrade(release, stores)
    earlier = titles()
    assert api.environment_status()["critical"] == ["disk_free_band"]
    for _ in range(2):
        tick(**AS_IT_WAS)
    waiting = ["The backup failed"] * (release == "1b7122f")
    assert (titles(), webhook.lines, second.lines) == (earlier, [], waiting)

    clock.tick(300)
    tick(**AS_IT_WAS | {"disk_free_band": 6 * GIB})
    assert (webhook.types, webhook.lines[0][:25]) == (["success"], "Free disk: <1GiB → 4-8GiB")
    (incident,) = api.list_incidents("disk_free_band")
    assert f"{incident.started_at:%H:%M} {incident.ended_at:%H:%M}" == "04:20 04:35"
    status = api.environment_status()
    if release != "e377d5e":
        assert (status["silences"][0]["reason"], list(status["ranges"])) == ("deploy", ["rss_band"])
    if release == "1b7122f":
        assert [status["markers"][f"{name}.status"] for name in ("backup", "model")] == [
            "ok",
            "failing",
        ]


def test_the_database_alone_keeps_an_open_alarm_too(upgrade, webhook, second):
    upgrade("1b7122f", stores=[])
    tick(**AS_IT_WAS)
    tick(**AS_IT_WAS | {"disk_free_band": 6 * GIB})
    (line,) = [line for line in webhook.lines if line.startswith("Free disk")]
    assert (line[:25], len(api.list_incidents("disk_free_band"))) == (
        "Free disk: <1GiB → 4-8GiB",
        1,
    )


@pytest.mark.parametrize("release", MIGRATIONS)
def test_the_activity_is_as_that_release_counted_it(upgrade, release):
    upgrade(release)
    waited = release != "e377d5e"
    windows = api.user_activity(fresh=True).windows
    assert windows["today"] == Counts(1 + waited, 1, 2 + 2 * waited)
    assert windows["day_before_yesterday"] == Counts(0, 1, 1)
    assert windows["last_365d"] == Counts(3 + waited, 0, 5 + 2 * waited)
    again = [("a", 1), ("a", 3), ("job", 2)]
    counted = [api.record_message(key, "user", message_id=id_) for key, id_ in again]
    assert counted == [False, not waited, False]


def test_envhealths_own_version_is_dropped_without_a_notice(sqlite, home, configure, clock):
    stored = json.loads((RELEASED / "1b7122f/home/env-health-mirror.json").read_text())
    stored |= {
        "markers": stored["markers"] | {"hub_version": "0.2.0"},
        "held": [],
        "last_told": None,
    }
    home.mkdir()
    (home / "env-health-baseline.json").write_text(json.dumps(stored))
    configure(VERSION=None)
    assert api.environment_status()["markers"]["hub_version"] == "not_configured"


def test_an_upgrade_of_a_healthy_machine_raises_no_alarm(upgrade, webhook, second, clock):
    """The sample's troubles end at the first tick. Its memory stays where it was."""
    upgrade("1b7122f")
    healthy, before = AS_IT_WAS | {"disk_free_band": 6 * GIB}, len(titles())
    for _ in range(3 * 30):
        for name in ("model", "backup"):
            api.track(name).record(None)
        tick(**healthy)
        clock.tick(1200)
    assert {row.severity for row in inbox()[before:]} == {"info"}
    assert set(webhook.types) == {"success"}


def test_the_samples_of_a_disk_carry_over():
    data = (RELEASED / "1b7122f/home/env-health-mirror.json").read_bytes()
    stored = json.loads(data)["tracks"]["disk_outlook"]["trail"]["samples"]
    samples = baseline.decode(data).observed.disks["disk_outlook"].samples
    assert (list(map(list, samples)), len(stored) > 3) == (stored, True)
