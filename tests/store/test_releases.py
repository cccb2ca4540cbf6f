"""A database, a Redis and a HOME that each release wrote open whole.

Each of these folders in released/ is named for the commit that wrote it, from one script: a few
messages, a range, a full disk whose alarm was pushed to two targets, and a new version. Where the
release had them, there are also messages that wait, a silence on the version, a job, a failing
provider, and a notice that only the first target took.
"""

import hashlib
import json

import pytest

from envhealth import api
from envhealth.activity.source import Counts
from envhealth.infra.push_targets import Target
from envhealth.store import baseline
from tests.support.readings import GIB, MIB, inbox, tick, titles
from tests.support.releases import RELEASED
from tests.support.webhook import Webhook

RELEASES = ["e377d5e", "ecfa8a7", "1b7122f"]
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


@pytest.mark.parametrize(
    ("release", "stores"),
    [
        *((release, [store]) for release in RELEASES for store in ("redis", "home")),
        *((release, ["redis", "home"]) for release in RELEASES),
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


@pytest.mark.parametrize("release", RELEASES)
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


@pytest.mark.long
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
