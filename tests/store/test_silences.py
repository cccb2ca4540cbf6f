"""A silence holds changes and pushes, and ends in one story."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import end_silence, environment_status, notify, silence
from envhealth.infra.errors import EnvhealthError
from tests.support.readings import MIB, inbox, steps_of, tick


def command(*arguments):
    call_command("envhealth_silence", *arguments, stdout=(stream := StringIO()))
    return stream.getvalue()


def test_a_deploy_is_one_info_notice_and_no_push(sqlite, webhook, clock):
    tick()
    assert command("30m", "--reason", "deploy") == (
        "Changes are silenced until 2027-01-04 12:30 +08:00 (deploy)\n"
    )
    for start in ("stopped", "a", "stopped", "b", "c"):
        clock.tick(300)
        assert tick(boot_started_at=start).action == "held"
    status = environment_status()
    assert status["silences"][0] == {
        "until": "2027-01-04T12:30:00+08:00",
        "keys": None,
        "reason": "deploy",
    }
    assert ([change["key"] for change in status["held"]], inbox()) == (["boot_started_at"], [])

    clock.tick(300)
    assert tick(boot_started_at="c").action == "notified"
    assert [(row.severity, row.title) for row in inbox()] == [("info", "The habitat has restarted")]
    assert len(steps_of("boot_started_at")) == inbox()[0].body.count("during a silence") == 5
    assert (webhook.messages, environment_status()["silences"]) == ([], [])


@pytest.mark.parametrize(
    ("trouble", "severity"),
    [({"redis": "error"}, "critical"), ({"mcp_connected": 1}, "warning")],
)
def test_what_still_stands_sets_the_severity_and_is_pushed(sqlite, webhook, trouble, severity):
    tick()
    with silence(10):
        tick(disk_free_band=0)
        tick(**trouble)
        assert webhook.messages == []
    tick(**trouble)
    (row,) = inbox()
    assert (row.severity, len(row.payload["changes"])) == (severity, 2)
    assert [title.count("disk") for title in webhook.titles] == [0]


def test_conditions_and_the_check_are_unaffected(sqlite):
    tick()
    silence(10)
    tick(disk_free_band=0)
    with pytest.raises(CommandError, match="Critical"):
        call_command("envhealth_status", "--check", stdout=(stream := StringIO()))
    assert "Silence: Changes are silenced until" in stream.getvalue()


def test_other_markers_are_told_meanwhile(sqlite):
    tick()
    command("1h", "--keys", "rss_band", "worker.started_at")
    result = tick(rss_band=900 * MIB, hub_version="2")
    assert (result.action, result.changed_keys) == ("notified", ["hub_version"])
    assert command("--end") + command("--end") == "The silence has ended.\nThere was no silence.\n"
    assert tick(rss_band=900 * MIB, hub_version="2").changed_keys == ["rss_band"]


def test_a_pushed_alarm_gets_its_recovery_after_the_silence(sqlite, webhook):
    tick(redis="connected")
    tick(redis="error")
    with silence(10):
        tick(redis="connected")
        assert len(webhook.messages) == 1
    tick(redis="connected")
    assert [message["type"] for message in webhook.messages] == ["failure", "success"]


def test_nothing_changed_is_nothing_told(sqlite):
    tick()
    with silence(10):
        assert tick().action == "quiet"
    assert tick().action == "quiet"


def test_a_block_ends_only_its_own_silence(clock):
    with silence(60, reason="first"):
        silence(1, "redis", "second")
    assert environment_status()["silences"][-1]["keys"] == ["redis"]
    clock.tick(60)
    assert environment_status()["silences"] == []


def test_silences_on_different_markers_stand_side_by_side(sqlite, clock):
    tick()
    command("2d", "--keys", "redis")
    with silence(20, ["hub_version"]):
        status = environment_status()
        assert [each["keys"] for each in status["silences"]] == [["hub_version"], ["redis"]]
        assert tick(hub_version="2", redis="error").action == "held"
    assert tick(hub_version="2", redis="error").changed_keys == ["hub_version"]
    silence(5)
    assert (end_silence(), environment_status()["silences"]) == (True, [])


@pytest.mark.parametrize("keys", [None, ["redis"]])
def test_a_short_silence_inside_a_long_one_changes_nothing(sqlite, clock, keys):
    tick()
    silence(240, keys)
    with silence(10, keys):
        assert len(environment_status()["silences"]) == 2
    clock.tick(600)
    assert [each["until"][11:16] for each in environment_status()["silences"]] == ["16:00"]
    assert tick(redis="error").action == "held"


def test_a_hosts_pushed_notice_is_not_silenced(sqlite, webhook):
    tick()
    with silence(10):
        notify("The backup failed", push=True)
        tick()
    assert webhook.titles == ["[habitat-1] The backup failed"]


def test_silences_that_reached_different_stores_all_stand(redis, configure, tmp_path, home):
    configure(CACHE=None)
    silence(10, ["os"])
    configure(CACHE="default", HOME=tmp_path / "elsewhere")
    silence(20, ["redis"])
    configure(HOME=home)
    assert [each["keys"] for each in environment_status()["silences"]] == [["os"], ["redis"]]


def test_it_works_with_the_database_down_and_from_another_home(
    postgres, redis, webhook, configure, home, tmp_path
):
    tick()
    with postgres.stopped():
        configure(HOME=tmp_path / "the deploy's machine")
        silence(10)
        configure(HOME=home)
        tick()
    tick()
    end_silence()
    tick()
    assert (webhook.messages, [row.severity for row in inbox()]) == ([], ["info"])


def test_an_end_that_redis_missed_still_ends_it(redis, monkeypatch, configure):
    silence(10)
    configure(CACHE=None)
    assert end_silence()
    configure(CACHE="default")
    assert environment_status()["silences"] == []


@pytest.mark.swallows("FileExistsError", "NotADirectoryError")
def test_a_silence_that_cannot_be_stored_says_so(home):
    home.write_text("a file")
    with pytest.raises(EnvhealthError, match="Cannot store the silence"):
        silence(10)


@pytest.mark.parametrize(
    ("typed", "until"),
    [
        (["90m"], "04T13:30"),
        (["2h"], "04T14:00"),
        (["1h30m"], "04T13:30"),
        (["1H", "30", "min"], "04T13:30"),
        (["1.5 hours"], "04T13:30"),
        (["1d"], "05T12:00"),
        (["7d"], "11T12:00"),
        (["120s"], "04T12:02"),
        (["１０分钟"], "04T12:10"),
    ],
)
def test_durations_read_as_people_type_them(clock, typed, until):
    command(*typed)
    assert environment_status()["silences"][-1]["until"] == f"2027-01-{until}:00+08:00"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            ([text], f"duration must be .* not '{text}'")
            for text in ["10", "1h30", "0m", "7d1m", "3 moons"]
        ),
        (
            ["10m", "--keys", "rss_bnad"],
            "'rss_bnad', which is no marker's key; the closest is rss_band",
        ),
        (["10m", "--reason", "x" * 201], "reason has 201 characters"),
        (["10m", "--end"], "takes nothing else"),
        ([], "Give a duration"),
    ],
)
def test_wrong_input_is_refused_by_name_and_keeps_the_earlier_silence(arguments, message):
    silence(5, reason="earlier")
    with pytest.raises(CommandError, match=message):
        command(*arguments)
    assert environment_status()["silences"][-1]["reason"] == "earlier"


@pytest.mark.parametrize(
    "arguments", [["10"], [True], [float("nan")], [0], [10_081], [5, []], [5, [5]]]
)
def test_wrong_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=r"^(minutes|keys) "):
        silence(*arguments)
