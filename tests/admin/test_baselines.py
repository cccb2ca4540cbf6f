"""The present baseline, its buttons, its history, and other instances."""

import threading

import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.infra import files
from envhealth.models import Baseline
from tests.admin.paths import BASELINES, CHECK, NOTIFICATIONS, SILENCE, part, words
from tests.support.readings import KEY, MIB, inbox, tick


@pytest.fixture
def press(admin_client):
    def post(path, **data):
        response = admin_client.post(path, data, follow=True)
        return " ".join(map(str, response.context["messages"]))

    return post


def test_levels_readings_ranges_and_times_are_written_for_people(sqlite, page):
    for rss in (300, 700, 300, 700):
        tick(rss_band=rss * MIB, disk_free_band=712 * MIB)
    text = part(page(BASELINES), "eh-present")
    assert "Free disk <1GiB Critical 712 MiB left" in text
    assert "Memory (RSS) 512-1024MiB 700 MiB usually 0-512MiB to 512-1024MiB" in text
    assert "Habitat started 2027-01-04 07:00:00 PostgreSQL not configured" in text


def test_the_page_shows_the_real_store(sqlite, redis, page):
    tick()
    assert f"Stored in Redis: {KEY}" in words(page(BASELINES))
    with redis.stopped():
        assert "local mirror" in page(BASELINES)
        tick()
        assert "env-health-baseline.json" in page(BASELINES)


def test_a_silence_is_started_and_ended(sqlite, press, page, clock):
    tick()
    assert "not '10'" in press(SILENCE, duration="10")
    assert press(SILENCE, duration="1h", key="nothing").startswith("Marker: ")
    assert api.environment_status()["silence"] is None
    assert "Redis are silenced until 2027-01-04 13:00" in press(SILENCE, duration="1h", key="redis")
    assert "End the silence" in page(BASELINES)
    assert "has ended" in press(f"{BASELINES}end_silence/")
    assert api.environment_status()["silence"] is None


def test_check_now_tells_a_second_click_what_the_first_found(sqlite, press, configure, clock, home):
    assert press(CHECK) == "Checked. The present is now the baseline."
    configure(VERSION="2")
    assert press(CHECK) == "Checked, and told: Version changed to 2"
    first_click = threading.Timer(0.2, files.unlock, [files.lock(home / "env-health.lock")])
    first_click.start()
    assert press(CHECK) == "Checked. Told a moment ago: Version changed to 2"
    clock.tick(60)
    assert press(CHECK) == "Checked. There is nothing to tell."


def test_check_now_names_what_is_still_wrong(sqlite, redis, press):
    with redis.stopped():
        assert press(CHECK) == "Checked. Nothing is new, and these are still wrong: Redis"


def test_check_now_keeps_the_filter_through_an_expired_session(sqlite, client, admin_user):
    login = client.post(f"{CHECK}?instance=east").url
    client.force_login(admin_user)
    response = client.get(f"{CHECK}?instance=east", follow=True)
    assert "check/%3Finstance%3Deast" in login
    assert response.redirect_chain == [(f"{BASELINES}?instance=east", 302)]
    assert ("Nothing was done" in response.text, Baseline.objects.count()) == (True, 0)


def test_a_revision_and_its_notice_link_to_each_other_until_pruned(sqlite, page, clock):
    for version in "12345":
        tick(hub_version=version)
    clock.tick(1800)
    tick(hub_version="5")
    notice, revision = inbox("user")[-1], Baseline.objects.latest("id")
    of_notice, of_revision = (
        f"{NOTIFICATIONS}{notice.pk}/change/",
        f"{BASELINES}{revision.pk}/change/",
    )
    assert (of_revision in page(of_notice), of_notice in page(of_revision)) == (True, True)
    assert "A marker has settled" in page(of_revision)

    api.mark_read([notice.pk])
    clock.tick(1)
    call_command("envhealth_prune", "--days=0", verbosity=0)
    assert "No longer kept" in page(of_revision)
    assert "No longer kept" in page(f"{NOTIFICATIONS}{inbox('user')[0].pk}/change/")


@pytest.fixture
def east(configure, tmp_path, home, clock):
    def run():
        configure(INSTANCE="east", HOME=tmp_path / "elsewhere")
        for _ in range(2):
            clock.tick(3600)
            tick(hostname="far-away")
        configure(INSTANCE="", HOME=home)

    return run


@pytest.mark.parametrize("with_redis", [True, False])
def test_other_instances_show_their_baseline_and_last_tick(
    postgres, page, request, east, clock, with_redis
):
    if with_redis:
        request.getfixturevalue("redis")
    east()
    others = part(page(BASELINES), "eh-others")
    assert "east All is well just now (2027-01-04 14:00 +08:00) Host far-away" in others
    clock.tick(20 * 60)
    assert "east Ticks have stopped" in part(page(BASELINES), "eh-others")


def test_an_instance_whose_key_cannot_be_read_is_unknown(sqlite, redis, page, east):
    east()
    with redis.stopped():
        assert "east Last tick unknown Last seen 1 hour ago" in part(page(BASELINES), "eh-others")


def test_another_instance_can_be_retired_and_this_one_cannot(sqlite, redis, east, admin_client):
    east()
    tick()
    retire = f"{BASELINES}retire/?instance="
    assert admin_client.post(f"{retire}(default)").status_code == 404
    assert "Retire east?" in admin_client.get(f"{retire}east").text
    assert Baseline.objects.count() == 2
    assert "eh-others" not in admin_client.post(f"{retire}east", follow=True).text
    assert (Baseline.objects.get().instance, redis.call("KEYS", "*")) == ("", [KEY.encode()])
