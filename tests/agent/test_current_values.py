"""A conversation's frozen prompt and its context are true together."""

import random
import re
import shutil
from copy import deepcopy

import pytest

from envhealth.agent.preview import preview
from envhealth.api import (
    environment_status,
    mark_read,
    notification_context,
    register_habitat,
    silence,
    system_prompt,
)
from envhealth.markers.registry import Registry
from envhealth.models import Snapshot
from tests.support.readings import GIB, MIB, tick


def acknowledge():
    mark_read(notification_context().ids)


def lines(conversation=None):
    return notification_context(conversation).text.splitlines()[1:-1]


def test_a_condition_is_given_until_it_ends_whether_read_or_not(database, clock):
    tick(disk_free_band=1536 * MIB)
    assert lines() == [
        "Wrong at present:",
        "- warning, Free disk: 1-2GiB (1.5 GiB left; since 2027-01-04 12:00 +08:00)",
    ]
    assert "Free disk: 1-2GiB (1.5 GiB left)\n" in system_prompt()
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
    differs = ["Present values, which supersede the system prompt: Version = 2"]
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
    assert "system prompt: Version = 2" in lines("c")[0]


def test_without_the_frozen_prompt_every_value_is_given(postgres):
    tick()
    system_prompt("c")
    with postgres.stopped():
        text = notification_context("c").text
    assert text.count(" = ") == len(environment_status()["markers"])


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


NOT_RUNNING = "The habitat is not running"


def believed(prompt, context):
    """By label, the value that a reader of both would take, and the range if that is all it has."""
    values, ranges = {}, {}
    baseline = prompt.partition("</env_health>")[0].replace(NOT_RUNNING, "Habitat started: stopped")
    context = context.replace(NOT_RUNNING, "Habitat started = stopped")
    for label, value in re.findall(r"^- (.+?): (.*)", baseline, re.MULTILINE):
        values[label] = value
        if ends := re.search(r"\(usually (\S+) to (\S+?)\)", value):
            ranges[label] = ends.groups()
    for listed in re.findall("supersede the system prompt: (.*)", context):
        for label, value in (pair.split(" = ") for pair in listed.split("; ")):
            values[label] = value
            ranges.pop(label, None)
    return values, ranges


BANDS = [f"{n * 512}-{n * 512 + 512}MiB" for n in range(4)]
BANDS += ["<1GiB", "1-2GiB", "2-4GiB", "4-8GiB", "≥8GiB"]
READINGS = {
    "hub_version": ["1", "2", "3"],
    "boot_started_at": ["2027-01-04T07:00:00+08:00", "2027-01-04T09:00:00+08:00", "stopped"],
    "rss_band": [300 * MIB, 700 * MIB, 300 * MIB, 1200 * MIB, 1800 * MIB, None],
    "disk_free_band": [GIB // 2, 3 * GIB, 6 * GIB, 9 * GIB, 6 * GIB, 9 * GIB, None],
    "mcp_connected": [0, 3],
    "redis": ["connected", "error"],
}


def assert_true(prompt, context, markers):
    """Return how many of the values are known only by a range."""
    values, ranges = believed(prompt, context)
    held_by_a_range = 0
    for key, value in markers.items():
        label = Registry().label(key)
        if not f"{values[label]} (".startswith(f"{value} ("):
            low, high = sorted(map(BANDS.index, ranges[label]))
            assert low <= BANDS.index(value) <= high
            held_by_a_range += 1
    return held_by_a_range


@pytest.mark.parametrize("seed", range(3))
def test_after_any_tick_every_conversation_knows_every_value(sqlite, clock, seed):
    rng, readings, held_by_a_range = random.Random(seed), {}, 0
    for _ in range(80):
        clock.tick(rng.choice([300, 300, 300, 3600, 4 * 3600]))
        for key in rng.sample(list(READINGS), rng.randrange(3)):
            readings[key] = rng.choice(READINGS[key])
        markers = tick(**readings, postgres=rng.choice(["connected"] * 6 + ["error"])).markers

        for conversation in rng.sample("abcd", 2):
            prompt, context = system_prompt(conversation), notification_context(conversation)
            held_by_a_range += assert_true(prompt, context.text, markers)
            if rng.random() < 0.5:
                mark_read(context.ids)
    assert held_by_a_range


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
CALLED = {"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]}
RETURNED = {"role": "user", "content": [{"type": "tool_result", "content": "42"}]}


def blocks(messages):
    contents = [message["content"] for message in messages]
    texts = [c if isinstance(c, str) else c[-1].get("content", "") for c in contents]
    return re.findall("(?s)<notification_context>.*?</notification_context>", "".join(texts))


@pytest.mark.parametrize("seed", range(4))
def test_each_request_extends_the_last_and_the_prompt_with_the_newest_block_is_true(
    sqlite, clock, seed
):
    rng, readings, previous, history = random.Random(seed), {}, [], [ASKED]
    markers = tick().markers
    for _ in range(100):  # under 9 hours, so 02:00 does not come
        if rng.random() < 0.5:
            clock.tick(300)
            key = rng.choice(list(READINGS))
            readings = readings | {key: rng.choice(READINGS[key])} if rng.random() < 0.7 else {}
            markers = tick(**readings).markers
        prompt, context = system_prompt("c"), notification_context("c")
        history = context.attach(history)
        request = deepcopy([prompt, *history])
        assert (request[: len(previous)], context.attach(history)) == (previous, history)

        newest = "".join(blocks(history)[-1:])
        assert_true(prompt, newest, markers)
        levels = re.findall(r"^- (critical|warning), ", newest, re.MULTILINE)
        assert levels == [found["level"] for found in environment_status()["conditions"]]
        assert all(re.search(rf"\b{id_}\b", newest) for id_ in context.ids[:20])
        if rng.random() < 0.7:
            mark_read(context.ids)
        previous, history = (
            request,
            [*history, *rng.choice([[ANSWERED, ASKED], [CALLED, RETURNED]])],
        )
    assert 10 < len(blocks(history)) < 100


def test_200_turns_under_one_condition_hold_two_blocks(sqlite, clock):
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
    assert ["[id:" in block for block in blocks(history)] == [True, False]


def test_a_program_that_stores_the_plain_history_gets_the_context_on_every_turn(sqlite):
    tick(disk_free_band=0)
    for turn in range(3):
        sent = notification_context().attach([ASKED, ANSWERED] * turn + [ASKED])
        assert "critical, Free disk: <1GiB" in sent[-1]["content"]


def test_a_habitat_that_has_started_since_the_last_tick_is_not_told_that_it_is_stopped(sqlite):
    tick()
    tick(boot_started_at="stopped")
    assert f"- {NOT_RUNNING}\n" in system_prompt()
    assert f"- critical, {NOT_RUNNING} (since" in notification_context().text

    register_habitat()
    text = system_prompt() + notification_context().text
    assert "The habitat has restarted, at " in text
    assert not re.search("not running|Wrong at present|has stopped", text)


def learn_a_range(clock):
    for size in (300, 700, 300, 700):
        clock.tick(300)
        tick(rss_band=size * MIB)
    acknowledge()


def test_a_move_within_the_prompts_range_is_no_news(sqlite, clock):
    learn_a_range(clock)
    assert "512-1024MiB (usually 0-512MiB to 512-1024MiB)\n" in system_prompt("c")
    tick(rss_band=300 * MIB)
    assert lines("c") == []
    tick(rss_band=1200 * MIB)
    assert "system prompt: Memory (RSS) = 1024-1536MiB" in lines("c")[0]


def test_a_range_that_a_hosts_template_leaves_out_does_not_count(sqlite, clock, settings, tmp_path):
    (tmp_path / "envhealth/prompts").mkdir(parents=True)
    source = "{% for marker in markers %}{{ marker.value }} {% endfor %}"
    (tmp_path / "envhealth/prompts/baseline.txt").write_text(source)
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    learn_a_range(clock)
    system_prompt("c")
    tick(rss_band=300 * MIB)
    assert "system prompt: Memory (RSS) = 0-512MiB" in lines("c")[0]


def test_a_silence_is_said_and_hides_no_condition(sqlite, clock):
    tick()
    with silence(30, reason="Deploy"):
        assert lines() == ["Changes are silenced until 2027-01-04 12:30 +08:00 (Deploy)"]
        tick(disk_free_band=0)
        text = notification_context().text
    assert "- critical, Free disk: <1GiB" in text
    assert "Changes held: Free disk: 4-8GiB → <1GiB" in text


def test_with_a_fresh_home_the_databases_copy_stands_in(database, home):
    tick()
    tick(disk_free_band=0)
    shutil.rmtree(home)
    assert "- critical, Free disk: <1GiB" in notification_context().text
    assert "Free disk: <1GiB" in system_prompt("c")


def test_the_prompt_gives_a_filling_disks_outlook(sqlite, clock):
    for step in range(24):
        clock.tick(300)
        tick(disk_free_band=9 * GIB - step * 200 * MIB)
    assert re.search(r"outlook: filling \(.*full in", system_prompt())
