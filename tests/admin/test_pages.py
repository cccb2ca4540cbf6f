import re

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connections
from django.test.utils import CaptureQueriesContext

from envhealth import api
from envhealth.admin.base import CappedPaginator
from envhealth.models import Baseline, Notification, Snapshot
from tests.admin.scene import stage
from tests.support.readings import GIB, inbox, tick

NOTIFICATIONS = "/admin/envhealth/notification/"
BASELINES = "/admin/envhealth/baseline/"
ACTIVITY = "/admin/envhealth/dailyactivity/"
PREVIEW = f"{NOTIFICATIONS}preview/"
CHECK = f"{BASELINES}check/"


@pytest.fixture
def page(admin_client):
    def get(path):
        response = admin_client.get(path)
        assert response.status_code == 200
        return response.text

    return get


def pages():
    """Each page, with the permission that opens it."""
    return {
        NOTIFICATIONS: "view_notification",
        f"{NOTIFICATIONS}{inbox()[0].pk}/change/": "view_notification",
        PREVIEW: "view_notification",
        BASELINES: "view_baseline",
        f"{BASELINES}{Baseline.objects.latest('id').pk}/change/": "view_baseline",
        ACTIVITY: "view_dailyactivity",
    }


def grant(user, *codenames):
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))


def test_each_page_needs_its_own_permission(sqlite, client):
    stage()
    assert {client.get(path).status_code for path in pages()} == {302}
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    for held in (None, *set(pages().values())):
        grant(user, held)
        for path, needed in pages().items():
            assert client.get(path).status_code == (200 if held == needed else 403)


def test_actions_need_the_change_permission_and_content_cannot_be_edited(sqlite, client):
    (row,) = api.notify("Title", to="user")
    client.force_login(user := User.objects.create_user("staff", is_staff=True))

    def act(action):
        client.post(NOTIFICATIONS, {"action": action, "_selected_action": row.pk})
        return Notification.objects.get().read_at is not None

    grant(user, "view_notification", "view_baseline")
    assert (act("mark_read"), client.post(CHECK).status_code) == (False, 403)
    assert "Check now" not in client.get(BASELINES).text
    grant(user, "change_notification", "change_baseline")
    assert (act("mark_read"), act("mark_unread")) == (True, False)
    assert (client.get(CHECK).status_code, Baseline.objects.count()) == (405, 0)
    assert (client.post(CHECK).status_code, Baseline.objects.count()) == (302, 1)
    for suffix in (f"{row.pk}/change/", f"{row.pk}/delete/", "add/"):
        assert client.post(NOTIFICATIONS + suffix, {"title": "Forged"}).status_code == 403


def test_markup_shows_as_text(sqlite, page, configure):
    markup = "<script>alert(1)</script>"
    for instance in ("other", ""):
        configure(INSTANCE=instance)
        tick()
        tick(hostname=markup)
        tick(hostname=markup, os=markup, postgres="error")
    row, _ = api.notify(markup, markup, markup)
    for path in [*pages(), f"{NOTIFICATIONS}{row.pk}/change/", f"{PREVIEW}?conversation={markup}"]:
        text = page(path)
        assert markup not in text
        assert "alert(1)" in text or path == ACTIVITY


def test_empty_pages_say_how_to_fill_them(database, page):
    assert "notify()" in page(NOTIFICATIONS)
    assert "No tick has run yet" in page(BASELINES)
    assert "record_message()" in page(ACTIVITY)
    assert "No baseline is available" in page(PREVIEW)


def test_the_admin_says_when_ticks_have_stopped(sqlite, clock, page):
    tick()
    assert "Ticks have stopped" not in page(BASELINES)
    clock.tick(20 * 60)
    for path in (BASELINES, NOTIFICATIONS):
        assert re.search(r"Ticks have stopped.*crontab add", page(path), re.DOTALL)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("recipient_kind__exact=agent", 2),
        ("state=read", 1),
        ("state=unread", 3),
        ("severity__exact=critical", 2),
        ("source_kind__exact=system", 2),
        ("instance=east", 2),
        ("instance=(default)", 2),
        ("created_at__lt=2020-01-01T00:00Z", 0),
        ("q=needle", 2),
    ],
)
def test_filters(database, page, configure, query, count):
    tick()
    tick(hub_version="2")
    configure(INSTANCE="east")
    api.mark_read([api.notify("Title", "A needle", severity="critical")[0].pk])
    configure(INSTANCE="")
    assert page(f"{NOTIFICATIONS}?{query}").count('class="field-headline"') == count


@pytest.mark.parametrize("path", [NOTIFICATIONS, BASELINES, ACTIVITY])
def test_a_list_makes_a_fixed_number_of_queries(database, page, configure, path):
    def queries():
        with CaptureQueriesContext(connections[database.alias]) as captured:
            page(path)
        return len(captured)

    tick()
    few = queries()
    for instance in ("east", "west", ""):
        configure(INSTANCE=instance)
        stage()
    assert queries() == few


def test_a_long_list_counts_only_so_far_and_can_be_paged_to_its_end(sqlite, page, monkeypatch):
    monkeypatch.setattr(CappedPaginator, "cap", 100)
    Notification.objects.bulk_create(Notification(title=f"N{n}.") for n in range(400))
    assert "counting stops here" in page(NOTIFICATIONS)
    last = page(f"{NOTIFICATIONS}?p=8")
    assert ("N0." in last, "counting stops here" in last) == (True, False)


def test_the_baselines_page_shows_the_real_store_and_works_without_redis(sqlite, redis, page):
    for version in "12345":
        tick(hub_version=version)
    assert "anima:kv:env-health-baseline" in page(BASELINES)
    with redis.stopped():
        assert "local mirror" in page(BASELINES)
        assert all(page(path) for path in pages())
        tick(hub_version="5", postgres="error", disk_free_band=GIB // 2)
        text = page(BASELINES)
    held = text.partition("Held until the inbox")[2]
    assert ("env-health-baseline.json" in text, "Unstable" in text, "&lt;1GiB" in held) == (
        True,
    ) * 3


@pytest.mark.parametrize("with_redis", [True, False])
def test_other_instances_show_their_baseline_and_last_tick(
    postgres, clock, page, configure, request, tmp_path, home, with_redis
):
    if with_redis:
        request.getfixturevalue("redis")
    configure(INSTANCE="east", HOME=tmp_path / "elsewhere")
    for _ in range(2):
        clock.tick(3600)
        tick(hostname="far-away")
    configure(INSTANCE="", HOME=home)
    others = page(BASELINES).partition('id="eh-others"')[2].partition("</section>")[0]
    assert all(text in others for text in ("east", "far-away", "2027-01-04 14:00 +08:00"))
    assert "Ticks have stopped" not in others


def test_activity_is_live_and_names_the_agents_copy(database, clock, page):
    api.user_activity()
    clock.tick(3600)
    api.record_message("c", "user")
    text = page(ACTIVITY)
    assert "live at 2027-01-04 13:00 +08:00" in text
    assert "copy is from 2027-01-04 12:00 +08:00" in text
    assert re.search(r"2027-01-04</time>.*</th><td>1</td><td>0</td><td>1</td>", text)
    assert text.count("<rect") == 90


def test_the_preview_is_what_the_agent_is_given_and_freezes_nothing(sqlite, admin_client):
    tick()
    frozen = api.system_prompt("old")
    tick(hub_version="2")
    for key, expected in [("old", frozen), ("new", api.system_prompt())]:
        context = admin_client.get(PREVIEW, {"conversation": key}).context_data
        assert (context["prompt"], context["notices"]) == (
            expected,
            api.notification_context().text,
        )
    assert {row.conversation for row in Snapshot.objects.all()} == {"old"}
