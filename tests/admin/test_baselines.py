"""The current baseline, its buttons, and its history."""

import re
import threading
from contextlib import ExitStack

import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.infra import files
from envhealth.models import Baseline
from envhealth.signals import environment_changed
from tests.admin.paths import (
    BASELINES,
    CHECK,
    END_SILENCE,
    NOTIFICATIONS,
    REVISIONS,
    SILENCE,
    linked,
    part,
    words,
)
from tests.support.readings import KEY, MIB, inbox, tick


def test_levels_readings_ranges_and_times_are_written_for_people(sqlite, page):
    for rss in (300, 700, 300, 700):
        tick(rss_band=rss * MIB, disk_free_band=712 * MIB)
    text = part(page(BASELINES), "eh-current")
    assert "Free disk <1GiB Critical 712 MiB left" in text
    assert "Memory (RSS) 512-1024MiB 700 MiB usually 0-512MiB to 512-1024MiB" in text
    assert "Habitat running since 2027-01-04 07:00 PostgreSQL not configured" in text


def test_the_page_shows_the_real_store(sqlite, redis, page):
    tick()
    assert f"Stored in Redis: {KEY}" in words(page(BASELINES))
    with redis.stopped():
        assert "local mirror" in page(BASELINES)
        tick()
        assert "env-health-baseline.json" in page(BASELINES)


def serials(markup):
    return re.findall(r'name="serial" value="(\d+)"', markup)


def test_a_silence_on_several_markers_is_started_and_ended(sqlite, press, page, clock):
    tick()
    message = press(SILENCE, duration="1h", key=["redis", "os"])
    assert "Redis, OS are silenced until 2027-01-04 13:00" in message
    assert "has ended" in press(END_SILENCE, serial=serials(page(BASELINES)))
    assert api.environment_status()["silences"] == []


@pytest.mark.parametrize(
    ("duration", "key", "error"),
    [("30", "os", "not '30'"), ("1h", "nothing", "nothing is not one")],
)
def test_a_wrong_silence_keeps_what_was_typed(sqlite, admin_client, duration, key, error):
    tick()
    typed = {"duration": duration, "key": ["redis", key], "reason": "new disk"}
    markup = admin_client.post(SILENCE, typed).text
    assert error in words(markup)
    assert (f'value="{duration}"' in markup, 'value="new disk"' in markup) == (True, True)
    assert re.search(r'value="redis"[^>]* checked', markup)
    assert api.environment_status()["silences"] == []


def test_a_double_click_starts_one_silence(sqlite, press, clock):
    tick()
    first = press(SILENCE, duration="1h", reason="deploy")
    clock.tick(1)
    assert press(SILENCE, duration="1h", reason="deploy") == first
    assert len(api.environment_status()["silences"]) == 1


@pytest.mark.parametrize("change", [{"duration": "2h"}, {"reason": "disk"}, {"key": "os"}])
def test_a_silence_that_differs_is_another(sqlite, press, change):
    tick()
    press(SILENCE, duration="1h")
    press(SILENCE, **({"duration": "1h"} | change))
    assert len(api.environment_status()["silences"]) == 2


def test_the_same_silence_a_minute_later_is_another(sqlite, press, clock):
    press(SILENCE, duration="1h")
    clock.tick(60)
    press(SILENCE, duration="1h")
    assert len(api.environment_status()["silences"]) == 2


def test_an_old_page_ends_only_the_silence_that_it_shows(sqlite, press, page):
    tick()
    with api.silence(10, "redis"):
        api.silence(20, "os")
        on_redis, on_os = serials(page(BASELINES))
    api.silence(30, "redis")
    for stale in (on_redis, "", "x"):
        assert "had already ended" in press(END_SILENCE, serial=stale)
    assert "has ended" in press(END_SILENCE, serial=on_os)
    assert [silence["keys"] for silence in api.environment_status()["silences"]] == [["redis"]]


def test_the_buttons_work_while_the_database_is_down(postgres, press, clock):
    tick()
    with postgres.stopped():
        assert "Held for now: " in press(CHECK)
        assert "silenced until" in press(SILENCE, duration="1h")


def test_check_now_tells_a_second_click_what_the_first_found(sqlite, press, configure, clock, home):
    assert press(CHECK) == "Checked. The current values are now the baseline."
    configure(VERSION="2")
    assert press(CHECK) == "Checked, and reported: Version changed to 2"
    first_click = threading.Timer(0.2, files.unlock, [files.lock(home / "env-health.lock")])
    first_click.start()
    assert press(CHECK) == "Checked. Reported a moment ago: Version changed to 2"
    clock.tick(60)
    assert press(CHECK) == "Checked. There is nothing to report."


def test_check_now_names_what_is_still_wrong(sqlite, redis, press):
    with redis.stopped():
        assert press(CHECK) == "Checked. Nothing is new, and these are still wrong: Redis"


def test_a_check_after_redis_has_hung_finds_no_problem(sqlite, redis, page, admin_client):
    api.run_tick()
    with redis.frozen():
        assert "did not answer" in page(BASELINES)
    markup = admin_client.post(CHECK, follow=True).text
    assert "Checked." in markup
    assert "did not answer" not in markup


def test_a_redis_that_hangs_after_the_check_is_no_problem_of_the_check(sqlite, redis, press):
    tick()
    with ExitStack() as stack:

        def hang(**details):
            stack.enter_context(redis.frozen())

        environment_changed.connect(hang)
        stack.callback(environment_changed.disconnect, hang)
        message = press(CHECK)
    assert message.startswith("Checked, and reported")
    assert "problem" not in message


@pytest.mark.swallows("status 500")
def test_check_now_shows_a_problem(sqlite, press, configure, webhook):
    webhook.mood = "refuses"
    configure(HEARTBEAT_URL=f"http://127.0.0.1:{webhook.server_port}/ping")
    press(CHECK)
    assert re.fullmatch(r"The check had a problem: .*HEARTBEAT_URL.*500", press(CHECK))


def test_a_button_does_nothing_after_an_expired_session(sqlite, client, admin_user):
    assert "check/" in client.post(CHECK).url
    client.force_login(admin_user)
    response = client.get(CHECK, follow=True)
    assert response.redirect_chain == [(BASELINES, 302)]
    assert ("Nothing was done" in response.text, Baseline.objects.count()) == (True, 0)


def test_a_silence_does_not_mix_up_revisions_and_their_notices(database, page):
    tick()
    with api.silence(60, "hub_version"):
        tick(hub_version="2")
        tick(hub_version="2", hostname="b")
        tick(hub_version="3", hostname="c")
    tick(hub_version="3", hostname="c")
    _, version, host, both = Baseline.objects.order_by("id").values_list("id", flat=True)
    to_b, to_c, silenced = (notice.pk for notice in inbox("user"))

    def links(source, pks, target):
        return [linked(page(f"{source}{pk}/change/"), target) for pk in pks]

    notices = links(BASELINES, [version, host, both], NOTIFICATIONS)
    assert notices == [[silenced], [to_b], [to_c, silenced]]
    revisions = links(NOTIFICATIONS, [to_b, to_c, silenced], BASELINES)
    assert revisions == [[host], [both], [version, both]]
    assert linked(page(REVISIONS), NOTIFICATIONS) == [to_c, silenced, to_b, silenced]


def test_a_revision_and_its_notice_link_to_each_other_until_pruned(sqlite, page, clock):
    for version in "12121":
        tick(hub_version=version)
    clock.tick(1800)
    tick(hub_version="1")
    notice, revision = inbox("user")[-1], Baseline.objects.latest("id")
    of_notice, of_revision = (
        f"{NOTIFICATIONS}{notice.pk}/change/",
        f"{BASELINES}{revision.pk}/change/",
    )
    assert (of_revision in page(of_notice), of_notice in page(of_revision)) == (True, True)
    assert "A marker has settled" in page(of_revision)

    clock.tick(1)
    call_command("envhealth_prune", "--days=0", verbosity=0)
    notice.delete()
    assert "No longer kept" in page(of_revision)
    assert "No longer kept" in page(f"{NOTIFICATIONS}{inbox('user')[0].pk}/change/")
