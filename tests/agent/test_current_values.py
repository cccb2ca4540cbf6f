"""A conversation's frozen prompt and its context are true together."""

import random
import re
import shutil
from copy import deepcopy

import pytest

from envhealth.agent.preview import preview
from envhealth.api import (
    list_notifications,
    mark_read,
    notification_context,
    notify,
    register_habitat,
    silence,
    system_prompt,
)
from envhealth.models import Snapshot
from envhealth.store.status import read_status
from tests.support.reader import blocks, wrong_now
from tests.support.readings import GIB, MIB, tick


def acknowledge():
    mark_read(notification_context().ids)


def lines(conversation=None):
    text = notification_context(conversation).text
    return [line[2:] for line in text.splitlines() if line.startswith("- ")]


def test_a_condition_is_given_until_it_ends_whether_read_or_not(database, clock):
    tick(disk_free_band=1536 * MIB)
    acknowledge()
    (line,) = lines()
    assert re.match(r"warning: .*disk.* \(since 12:00\): 1.5 GiB left", line)
    assert "1.5 GiB left" in system_prompt()
    tick()
    acknowledge()
    assert lines() == []


def test_a_conversation_hears_of_what_another_acknowledged(database):
    tick()
    for key in "ab":
        system_prompt(key)
    tick(hub_version="2")
    mark_read(notification_context("a").ids)
    system_prompt("new")
    differs = ["Version changed to 2."]
    assert [lines(key) for key in ("a", "b", "new", "unused", None)] == [differs] * 2 + [[]] * 3
    tick()
    acknowledge()
    assert lines("a") == []


def test_a_prompt_that_an_older_version_froze_gets_the_conditions_alone(database):
    tick()
    system_prompt("c")
    Snapshot.objects.update(facts=None)
    tick(hub_version="2", disk_free_band=0)
    acknowledge()
    assert lines("c") == lines() != []


def test_a_baseline_that_was_frozen_late_is_compared_too(database):
    system_prompt("c")
    tick()
    system_prompt("c")
    tick(hub_version="2")
    assert "Version changed to 2" in lines("c")[0]


def test_without_the_database_only_that_is_said(postgres):
    tick()
    system_prompt("c")
    with postgres.stopped():
        (line,) = lines("c")
    assert "database is unavailable" in line


def test_the_context_is_translated(sqlite, configure):
    configure(LANGUAGE="zh-hans")
    tick()
    for version in "123456":
        tick(hub_version=version, disk_free_band=0)
    text = notification_context().text + system_prompt()
    assert not re.search("critical|warning|info|unstable", text)


def test_the_preview_writes_nothing_and_says_what_is_frozen(database, home):
    tick()
    files = set(home.iterdir())
    unfrozen = preview("c")
    assert (unfrozen.frozen, Snapshot.objects.count(), set(home.iterdir())) == (False, 0, files)
    assert "No message from the user had been recorded" in unfrozen.prompt

    prompt = system_prompt("c")
    tick(hub_version="2")
    frozen = preview("c")
    assert (frozen.frozen, frozen.prompt) == (True, prompt)
    assert frozen.context == notification_context("c").text


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
CALLED = {"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]}
RETURNED = {"role": "user", "content": [{"type": "tool_result", "content": "42"}]}
COMPACTED = {"role": "assistant", "content": [{"type": "compaction", "content": "We talked."}]}
READINGS = {
    "hub_version": ["1", "2", "3"],
    "hostname": ["a", "b"],
    "rss_band": [300 * MIB, 700 * MIB, 300 * MIB, 1200 * MIB, 1800 * MIB],
    "disk_free_band": [GIB // 2, 3 * GIB, 6 * GIB, 9 * GIB, 6 * GIB, 9 * GIB],
    "mcp_connected": [0, 3],
    "redis": ["connected", "error"],
}
TROUBLES = {"disk_free_band": "disk", "mcp_connected": "MCP", "redis": "Redis"}


def assert_value_is_true(marker, value, text):
    """The last word on the marker gives its value, or a range that holds it, or no value."""
    pattern = rf"{re.escape(str(marker.label))}(?::| changed to| (?=varies|keeps changing))? ?(.*)"
    said = re.split(r"\. |; ", re.findall(pattern, text)[-1])[0]
    if ends := re.search(r"between (\d+) and (\d+) MiB", said):
        assert int(ends[1]) <= int(value.partition("-")[0]) < int(ends[2]), text
    else:
        assert said.startswith(value) or "keeps changing" in said, text


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_each_request_extends_the_last_and_what_the_model_can_see_is_true_and_complete(
    sqlite, clock, seed
):
    rng, readings, previous, history, start = random.Random(seed), {}, [], [ASKED], 0
    tick()
    for turn in range(100):  # under 9 hours, so 02:00 does not come
        if rng.random() < 0.6:
            clock.tick(300)
            key = rng.choice(list(READINGS))
            readings = readings | {key: rng.choice(READINGS[key])} if rng.random() < 0.7 else {}
            tick(**readings)
        if rng.random() < 0.1:
            notify(f"Message {turn}.", to="agent")
        if rng.random() < 0.1:  # in another conversation
            acknowledge()
        prompt, context, status = system_prompt("c"), notification_context("c"), read_status()
        history = context.attach(history)
        request = deepcopy([prompt, *history])
        assert (request[: len(previous)], context.attach(history)) == (previous, history)

        seen = blocks(history[start:])
        wrong = wrong_now(prompt, seen)
        assert len(wrong) == len(status.troubled), seen[-1:]
        assert all(TROUBLES[key] in str(wrong) for key in status.troubled.keys() & TROUBLES)
        for key in ("hub_version", "hostname", "rss_band"):
            if key not in status.troubled:
                text = "\n".join([prompt, *seen])
                assert_value_is_true(status.registry[key], status.state.markers[key], text)
        for notice in list_notifications():
            assert notice.source_kind == "system" or "".join(seen).count(notice.title) == 1

        if rng.random() < 0.7:
            mark_read(context.ids)
        following = rng.choice([[ANSWERED, ASKED], [CALLED, RETURNED]] * 6 + [[COMPACTED, ASKED]])
        start = len(history) if COMPACTED in following else start
        previous, history = request, [*history, *following]
    assert (start > 0, 10 < len(blocks(history)) < 80) == (True, True)


def test_200_turns_under_one_condition_hold_one_block(sqlite, clock):
    tick()
    history = [ASKED]
    for turn in range(200):
        if turn % 10 == 0:
            clock.tick(300)
            tick(disk_free_band=(900 - turn % 70) * MIB)
        system_prompt("c")
        context = notification_context("c")
        history = [*context.attach(history), ANSWERED, ASKED]
        mark_read(context.ids)
    assert len(blocks(history)) == 1


def test_a_program_that_stores_the_plain_history_gets_the_context_on_every_turn(sqlite):
    tick(disk_free_band=0)
    for turn in range(3):
        sent = notification_context().attach([ASKED, ANSWERED] * turn + [ASKED])
        assert "critical: The disk is almost full" in sent[-1]["content"]


def test_a_habitat_that_has_started_since_the_last_tick_is_not_told_that_it_is_stopped(sqlite):
    tick()
    tick(boot_started_at="stopped")
    assert "The habitat is not running" in system_prompt()
    assert "- critical: The habitat is not running (since" in notification_context().text

    register_habitat()
    text = system_prompt() + notification_context().text
    assert "The habitat was down" in text
    assert not re.search("not running|Wrong now|has stopped", text)


def learn_a_range(clock):
    for size in (300, 700, 300, 700):
        clock.tick(300)
        tick(rss_band=size * MIB)
    acknowledge()


def test_a_move_within_the_prompts_range_is_no_news(sqlite, clock):
    learn_a_range(clock)
    assert "between 0 and 1024 MiB" in system_prompt("c")
    tick(rss_band=300 * MIB)
    assert lines("c") == []
    tick(rss_band=1200 * MIB)
    assert "Memory (RSS) varies between 0 and 1536 MiB" in lines("c")[0]


def test_a_range_that_a_hosts_template_leaves_out_does_not_count(sqlite, clock, settings, tmp_path):
    (tmp_path / "envhealth/prompts").mkdir(parents=True)
    source = "{% for marker in markers %}{{ marker.value }} {% endfor %}"
    (tmp_path / "envhealth/prompts/baseline.txt").write_text(source)
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    learn_a_range(clock)
    system_prompt("c")
    tick(rss_band=300 * MIB)
    assert "Memory (RSS) varies between 0 and 1024 MiB" in lines("c")[0]


def test_a_silence_is_said_and_hides_no_condition(sqlite, clock):
    tick()
    with silence(30, reason="Deploy"):
        assert lines() == ["Changes are silenced until 12:30 at the latest (Deploy)."]
        tick(disk_free_band=0)
        text = notification_context().text
    assert "- critical: The disk is almost full" in text


def test_with_a_fresh_home_the_databases_copy_stands_in(database, home):
    tick()
    tick(disk_free_band=0)
    shutil.rmtree(home)
    assert "- critical: The disk is almost full" in notification_context().text
    assert "The disk is almost full" in system_prompt("c")


def test_the_prompt_gives_a_filling_disks_outlook(sqlite, clock):
    for step in range(24):
        clock.tick(300)
        tick(disk_free_band=9 * GIB - step * 200 * MIB)
    assert re.search(r"The disk is filling .*full in", system_prompt())
