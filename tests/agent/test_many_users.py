"""The keywords `public` and `activity`."""

import re
from datetime import timedelta

import pytest
from django.template import Context, Template
from django.utils import timezone

from envhealth import api
from tests.hostapp.models import Line, Thread
from tests.support.readings import tick

PRIVATE = r"habitat-1|linux|1\.0\.0|7\.7|GiB|MiB|/secret|backup|id:|user_activity"


def messages_of(author, count=0):
    for _ in range(count):
        Line.objects.create(thread=Thread.objects.create(), author=author, sent=timezone.now())
    return api.ActivitySource(Line.objects.filter(author=author), "thread", "sent")


@pytest.mark.swallows("/secret")
@pytest.mark.parametrize("language", ["en", "zh-hans"])
def test_public_text_has_labels_and_times_and_nothing_else(sqlite, clock, configure, add, language):
    def broken():
        raise RuntimeError("cannot open /secret/path")

    configure(LANGUAGE=language)
    tick()
    add(api.Marker("search", "Search", broken))
    api.silence(5, ["os"], "the backup")
    tick(hub_version="7.7", disk_free_band=0)
    api.notify("The backup failed")

    context = api.notification_context("c", public=True)
    for text in (api.system_prompt("c", public=True), context.text):
        assert re.search(r"Search.*12:00", text)
        assert not re.search(PRIVATE, text)
    assert context.ids == []


def test_a_public_conversation_hears_that_the_trouble_in_its_prompt_is_over(sqlite):
    tick(disk_free_band=0)
    api.system_prompt("c", public=True)
    tick()
    assert "The disk was low on space" in api.notification_context("c", public=True).text
    assert "Wrong" not in api.notification_context("c", public=True).text
    assert api.notification_context("new", public=True).text == ""


@pytest.mark.parametrize("order", [1, -1])
def test_text_frozen_with_a_keyword_is_never_given_without_it_or_the_reverse(database, order):
    tick()
    api.record_message("c", "user")
    thread = Thread.objects.using(database.alias).create()
    Line.objects.using(database.alias).create(thread=thread, sent=timezone.now() - timedelta(9))
    own = api.ActivitySource(Line.objects.using(database.alias), "thread", "sent")
    calls = [{}, {"public": True}, {"activity": own}, {"public": True, "activity": own}][::order]
    frozen = [api.system_prompt("c", **keywords) for keywords in calls]
    tick(hub_version="2", disk_free_band=0)

    assert [api.system_prompt("c", **keywords) for keywords in calls] == frozen
    found = [("habitat-1" in text, re.findall(r"Today: (\d)", text)) for text in frozen[::order]]
    assert found == [(True, ["1"]), (False, []), (True, ["0"]), (False, ["0"])]


def test_a_given_source_neither_reads_nor_fills_the_daily_cache(sqlite):
    assert api.user_activity(source=messages_of("ann", 2)).windows["today"].user_messages == 2
    assert api.user_activity().windows["today"].user_messages == 0
    assert "Today: 3 user messages, 3 new" in api.user_activity_stats(activity=messages_of("bo", 3))


def test_the_tags_take_the_keywords(sqlite):
    tick(disk_free_band=0)
    source = """{% load envhealth %}{% system_prompt "c" public=True activity=own %}
        {% env_health_baseline public=True %}{% user_activity_stats activity=own %}
        {% notification_context "c" public=True %}"""
    text = Template(source).render(Context({"own": messages_of("ann", 1)}))
    assert (
        text.count("critical: The disk is almost full"),
        text.count("Today: 1 user message,"),
    ) == (3, 2)
    assert "habitat-1" not in text


@pytest.mark.parametrize(
    ("call", "keyword", "wrong"),
    [
        (api.system_prompt, "public", "no"),
        (api.notification_context, "public", None),
        (api.system_prompt, "activity", "myapp.source"),
        (api.user_activity, "source", api.ActivitySource(Line.objects.all(), "nothing")),
    ],
)
def test_a_wrong_keyword_is_named(call, keyword, wrong):
    with pytest.raises(ValueError, match=f"^{keyword} "):
        call(**{keyword: wrong})
