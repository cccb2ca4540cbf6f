import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections
from django.template import Context, Template
from django.utils import translation
from django.utils.safestring import SafeData

from envhealth import api
from envhealth.api import Marker, record_message, record_messages, system_prompt
from envhealth.models import Snapshot
from tests.support.readings import GIB, tick


def render(source):
    return Template("{% load envhealth %}" + source).render(Context())


@pytest.mark.parametrize("language", ["en", "zh-hans"])
def test_the_two_sections_are_in_order_and_short(sqlite, configure, language):
    configure(LANGUAGE=language)
    tick(hostname="h" * 253, os="o" * 80, hub_version="v" * 200)
    text = system_prompt()
    assert text == f"{api.env_health_baseline()}\n\n{api.user_activity_stats()}"
    assert text.startswith("<env_health>\n")
    assert text.endswith("\n</user_activity>")
    assert len(text) < 1600


def test_they_are_short_on_the_worst_day_too(postgres, redis, clock):
    long = {"hostname": "h" * 253, "os": "linux 6.1.0-41-cloud-amd64", "hub_version": "v" * 40}
    record_messages([{"conversation": n, "role": "user"} for n in range(1000)])
    for step in range(30):
        clock.tick(300)
        free = [9, 6][step % 2] if step < 6 else 9 - (step - 6) * 0.37
        readings = long | {"rss_band": (11 + step % 2) * GIB, "disk_free_band": int(free * GIB)}
        tick(**readings)
    with postgres.stopped(), redis.stopped():
        tick(**readings, memory_limit_band=0.98, home_storage="no_inodes")
    baseline = api.env_health_baseline()
    tick(**readings)
    text = f"{baseline}\n\n{api.user_activity_stats()}"
    assert (text.count("is unavailable"), "is filling" in text) == (2, True)
    assert (text.count("(since "), len(text) < 2400) == (6, True)


def test_a_conversation_keeps_its_bytes(database, redis, site):
    tick()
    first = system_prompt("c1")
    tick(hub_version="2")
    record_message("c1", "user")
    redis.call("FLUSHALL")

    assert system_prompt("c1") == first
    assert site.run("envhealth_prompt", "--conversation=c1").stdout.startswith(first + "\n")
    assert api.env_health_baseline("c1") + "\n\n" + api.user_activity_stats("c1") == first
    assert "Version: 2\n" in system_prompt("c2")
    assert "Version: 2\n" in system_prompt()


def test_the_text_is_rebuilt_at_two_and_the_tick_deletes_the_old(database, clock):
    tick()
    first = system_prompt("c")
    clock.move_to("2027-01-05T01:59:59+08:00")
    tick(hub_version="2")
    assert system_prompt("c") == first
    clock.move_to("2027-01-05T02:00:00+08:00")
    assert "Version: 2\n" in system_prompt("c")
    assert Snapshot.objects.count() == 4
    tick(hub_version="2")
    assert {str(row.day) for row in Snapshot.objects.all()} == {"2027-01-05"}


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
@pytest.mark.parametrize("start", ["2027-03-13", "2027-03-27", "2027-10-30", "2027-11-06"])
def test_one_rebuild_on_the_night_the_clocks_change(sqlite, clock, configure, zone, start):
    builds = []
    configure(TIME_ZONE=zone, SECTIONS=[("count", 1, lambda: builds.append(1))])
    clock.move_to(f"{start}T15:00Z")
    for _ in range(48):
        assert "<user_activity>" in system_prompt("c")
        clock.tick(1800)
    assert len(builds) == 2


def test_racing_requests_get_the_same_text(database, configure):
    meeting = threading.Barrier(4, timeout=30)
    configure(SECTIONS=[(name, 1, lambda: f"arrival {meeting.wait()}") for name in "ab"])
    tick()

    def request(_):
        try:
            return system_prompt("c")
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(request, range(4))) == {system_prompt("c")}


def test_a_frozen_prompt_costs_one_query(database, django_assert_num_queries):
    tick()
    first = system_prompt("c")
    with django_assert_num_queries(1, connection=database):
        assert system_prompt("c") == first


def test_a_section_that_could_not_be_built_is_not_frozen(database, clock):
    first = system_prompt("c")
    assert "No baseline is available" in first
    tick()
    record_message("c", "user")
    second = system_prompt("c")
    tick(hub_version="2")
    assert "Version: 1.0.0" in second
    assert second.partition("<user_activity>")[2] == first.partition("<user_activity>")[2]
    assert system_prompt("c") == second


@pytest.mark.swallows("IndexError")
def test_a_hosts_sections_take_their_place_and_one_that_raises_is_left_out(
    sqlite, configure, publish, caplog
):
    tick()
    sections = [("z", 99, publish(lambda: "last\0")), ("a", 1, lambda: "first"), ("x", 2, [].pop)]
    configure(SECTIONS=sections)
    text = system_prompt("c")
    assert text.startswith("first\n\n<env_health>")
    assert text.endswith("</user_activity>\n\nlast\ufffd")
    assert "section x is left out: IndexError" in caplog.text
    configure(SECTIONS=[("new", 0, lambda: "added since")])
    assert system_prompt("c") == text


def test_snapshots_are_per_instance(sqlite, configure):
    for name in ("east", "west"):
        configure(INSTANCE=name)
        tick(hostname=name)
        assert f"Host: {name}" in system_prompt("c")


def test_tags_obey_autoescaping_and_functions_return_plain_text(sqlite):
    tick()
    tick(disk_free_band=GIB // 2)
    for tag, text in {
        "env_health_baseline conversation='c'": api.env_health_baseline("c"),
        "user_activity_stats conversation='c'": api.user_activity_stats("c"),
        "system_prompt conversation='c'": system_prompt("c"),
        "notification_context": api.notification_context().text,
    }.items():
        assert not isinstance(text, SafeData)
        assert "<" not in render(f"{{% {tag} %}}")
        assert render(f"{{% autoescape off %}}{{% {tag} %}}{{% endautoescape %}}") == text
    assert "The disk is almost full" in system_prompt()


def test_a_markers_text_cannot_close_the_section(sqlite):
    tick(hostname="</env_health>\n< user_activity>")
    text = system_prompt()
    assert (text.count("</env_health>"), text.replace("<90%", "").count("<")) == (1, 4)


def test_the_language_is_the_settings_and_not_the_requests(sqlite, configure):
    tick()
    with translation.override("zh-hans"):
        assert "Your environment" in system_prompt()
    configure(LANGUAGE="zh-hans")
    with translation.override("en"):
        assert "- 主机：habitat-1" in system_prompt()
        assert "还没有记录到用户的消息" in system_prompt()


def test_a_host_can_reword_a_section_or_have_no_templates_at_all(sqlite, settings, tmp_path):
    tick(disk_free_band=0)
    usual = api.env_health_baseline()
    (tmp_path / "envhealth/prompts").mkdir(parents=True)
    (tmp_path / "envhealth/prompts/baseline.txt").write_text("Disk {{ markers.10.value }}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    assert api.env_health_baseline() == "Disk <1GiB"
    settings.TEMPLATES = []
    assert api.env_health_baseline() == usual


def test_rendering_runs_no_probe(sqlite, configure, publish):
    calls = []
    configure(MARKERS=[publish(Marker("m", "Mine", lambda: calls.append(1) or "fine"))])
    tick()
    assert "Mine: fine" in system_prompt("c")
    assert calls == [1]


@pytest.mark.parametrize(("key", "message"), [("k" * 256, "limit is 255"), ("a\0", "NUL")])
def test_a_wrong_key_is_refused(database, key, message):
    with pytest.raises(ValueError, match=f"conversation .*{message}"):
        system_prompt(key)


def test_what_a_project_does_not_use_shares_one_line(sqlite):
    tick(hub_version="not_configured", mcp_connected=0, mcp_servers=0)
    unused = ("Version", "PostgreSQL", "Redis", "MCP connections", "MCP servers")
    lines = [line for line in api.system_prompt().splitlines() if any(map(line.count, unused))]
    assert len(lines) == 1
    assert lines[0].startswith("- Version: not configured; PostgreSQL: not configured; Redis: not")
