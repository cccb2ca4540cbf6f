import html
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from unittest import mock

import pytest
from django.contrib.auth.models import User
from django.db import connections
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from envhealth import api
from envhealth.admin.lists import CappedPaginator
from envhealth.infra import files
from envhealth.models import Baseline, Incident, Notification, Snapshot
from tests.admin.paths import (
    ACTIVITY,
    AGENTS,
    BASELINES,
    CHECK,
    INCIDENTS,
    INSTANCES,
    NOTIFICATIONS,
    PREVIEW,
    REVISIONS,
    SILENCE,
    grant,
    linked,
    part,
    words,
)
from tests.admin.scene import stage
from tests.support.readings import inbox, tick


def pages():
    """Each page, with the permission that opens it."""
    return {
        NOTIFICATIONS: "view_notification",
        f"{NOTIFICATIONS}{inbox('user')[0].pk}/change/": "view_notification",
        AGENTS: "view_notification",
        f"{AGENTS}{inbox('agent')[0].pk}/change/": "view_notification",
        PREVIEW: "view_notification",
        INCIDENTS: "view_incident",
        f"{INCIDENTS}{Incident.objects.latest('id').pk}/change/": "view_incident",
        BASELINES: "view_baseline",
        REVISIONS: "view_baseline",
        INSTANCES: "view_baseline",
        f"{BASELINES}{Baseline.objects.latest('id').pk}/change/": "view_baseline",
        ACTIVITY: "view_dailyactivity",
    }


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
    for path in (SILENCE, f"{BASELINES}end_silence/", f"{BASELINES}retire/"):
        assert client.post(path).status_code == 403
    assert "Check now" not in client.get(BASELINES).text
    grant(user, "change_notification", "change_baseline")
    assert (act("mark_read"), act("mark_unread")) == (True, False)
    assert (client.get(CHECK).status_code, Baseline.objects.count()) == (302, 0)
    assert (client.post(CHECK).status_code, Baseline.objects.count()) == (302, 1)
    for suffix in (f"{row.pk}/change/", f"{row.pk}/delete/", "add/"):
        assert client.post(NOTIFICATIONS + suffix, {"title": "Forged"}).status_code == 403


def test_markup_shows_as_text(sqlite, page, configure):
    markup = "<script>alert(1)</script>"
    for instance in ("other", ""):
        configure(INSTANCE=instance)
        tick()
        tick(hostname=markup)
        tick(hostname=markup, os=markup, disk_free_band=1)
        tick(hostname=markup, os=markup, postgres="error", disk_free_band=1)
    row, _ = api.notify(markup, markup, markup, severity="critical")
    Incident.objects.update(value=markup, cause=markup)
    for path in [*pages(), f"{NOTIFICATIONS}{row.pk}/change/", f"{PREVIEW}?conversation={markup}"]:
        text = page(path)
        assert markup not in text
        assert "alert(1)" in text or path == ACTIVITY, path


def test_empty_pages_say_how_to_fill_them(database, page):
    assert "notify()" in page(NOTIFICATIONS)
    assert "No tick has run yet" in page(BASELINES)
    assert "There are no incidents yet" in page(INCIDENTS)
    assert "No other instance" in page(INSTANCES)
    assert "record_message()" in page(ACTIVITY)
    assert "No baseline is available" in page(PREVIEW)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 2),
        ("state=read", 1),
        ("state=unread", 1),
        ("severity__exact=critical", 1),
        ("source_kind__exact=system", 1),
        ("instance=east", 1),
        ("instance=(default)", 1),
        ("created_at__lt=2020-01-01T00:00Z", 0),
        ("q=needle", 1),
    ],
)
def test_filters(database, page, configure, query, count):
    tick()
    tick(hub_version="2")
    configure(INSTANCE="east")
    api.mark_read([api.notify("Title", "A needle", severity="critical")[0].pk])
    configure(INSTANCE="")
    assert page(f"{NOTIFICATIONS}?{query}").count('class="field-headline"') == count


def test_a_list_makes_a_fixed_number_of_queries(database, page, configure):
    def queries(path):
        with CaptureQueriesContext(connections[database.alias]) as captured:
            page(path)
        return len(captured)

    lists = [NOTIFICATIONS, AGENTS, INCIDENTS, BASELINES, REVISIONS, INSTANCES, ACTIVITY]
    tick()
    tick(hub_version="2", disk_free_band=0)
    api.record_message("c", "user")
    few = list(map(queries, lists))
    for instance in ("east", ""):
        configure(INSTANCE=instance)
        stage()
    assert list(map(queries, lists)) == few


def test_the_list_of_incidents_reads_home_a_fixed_number_of_times(sqlite, page):
    def reads():
        with mock.patch.object(files, "read", wraps=files.read) as read:
            page(INCIDENTS)
        return read.call_count

    tick()
    tick(disk_free_band=0)
    few = reads()
    stage()
    assert reads() == few > 0


def test_a_long_list_counts_only_so_far_and_can_be_paged_to_its_end(sqlite, page, monkeypatch):
    monkeypatch.setattr(CappedPaginator, "cap", 100)
    Notification.objects.bulk_create(
        Notification(recipient_kind="user", title=f"N{n}.") for n in range(400)
    )
    first = page(NOTIFICATIONS)
    assert ("counting stops here" in first, "All selected: more than 100" in first) == (True, True)
    last = page(f"{NOTIFICATIONS}?p=8")
    assert ("N0." in last, "counting stops here" in last) == (True, False)


def test_activity_is_live_and_names_the_agents_copy(database, clock, page):
    api.record_message("earlier", "user", at=timezone.now() - timedelta(days=200))
    api.user_activity()
    clock.tick(3600)
    api.record_message("c", "user")
    text = page(ACTIVITY)
    assert "live at 2027-01-04 13:00 +08:00" in text
    assert "copy is from 2027-01-04 12:00 +08:00" in text
    assert re.search(r"2027-01-04</time>.*</th><td>1</td><td>0</td><td>1</td>", text)
    assert text.count("<rect") == 90
    assert ("instance (default)" in text, "Busiest day: 2027-01-04, with 1" in text) == (True, True)


def test_the_preview_is_what_the_agent_is_given_and_says_what_is_frozen(sqlite, admin_client):
    tick()
    frozen = api.system_prompt("old")
    tick(hub_version="2")
    for key, expected in [("old", frozen), ("new", api.system_prompt())]:
        response = admin_client.get(PREVIEW, {"conversation": key})
        given = response.context_data["given"]
        assert (given.prompt, given.context) == (expected, api.notification_context(key).text)
        assert ("has frozen text" in response.text) == (key == "old")
    assert {row.conversation for row in Snapshot.objects.all()} == {"old"}


def test_the_preview_and_its_link_need_the_same_permission(sqlite, client):
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    for held in (None, "view_notification", "change_notification"):
        grant(user, "view_baseline", held)
        may = client.get(PREVIEW).status_code == 200
        assert (PREVIEW in client.get(BASELINES).text) == may == bool(held)


def test_marking_everything_in_ones_own_list_leaves_the_agents_copies(sqlite, admin_client):
    rows = api.notify("Both")
    everything = {"action": "mark_read", "select_across": 1, "_selected_action": rows[1].pk}
    admin_client.post(NOTIFICATIONS, everything)
    assert (api.list_notifications("user"), api.list_notifications("agent")) == ([], rows[1:])
    assert "Take these notices" in admin_client.post(AGENTS, everything).text
    assert api.list_notifications("agent") == rows[1:]
    admin_client.post(AGENTS, everything | {"confirmed": "yes"})
    assert api.list_notifications("agent") == []


def test_emptying_the_last_page_keeps_the_filters(sqlite, admin_client):
    rows = Notification.objects.bulk_create(Notification(recipient_kind="user") for _ in range(101))
    marking = {"action": "mark_read", "_selected_action": rows[0].pk}
    response = admin_client.post(f"{NOTIFICATIONS}?state=unread&p=3", marking, follow=True)
    assert response.request["QUERY_STRING"] == "state=unread&p=3"
    assert response.context["cl"].page_num == 2


def test_results_are_counted_beside_the_search_box_only_after_a_search(sqlite, page):
    api.notify("Title")
    assert ["Show all" in page(NOTIFICATIONS + query) for query in ("", "?q=Title")] == [
        False,
        True,
    ]


@pytest.mark.parametrize("path", [NOTIFICATIONS, AGENTS])
def test_select_all_marks_only_what_was_counted(sqlite, admin_client, page, path):
    def form_of(markup):
        fields = re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', markup)
        return dict(fields) | {"action": "mark_read", "select_across": 1, "_selected_action": 1}

    for _ in range(61):
        api.notify("Old")
    form = form_of(page(path))
    api.notify("New", severity="critical")
    response = admin_client.post(path, form)
    if path == AGENTS:
        assert "has not read 61 of" in response.text
        api.notify("Newer", to="agent")
        admin_client.post(path, form_of(response.text) | {"confirmed": "yes"})
    unread = api.list_notifications("agent" if path == AGENTS else "user")
    assert [row.title for row in unread] == (["Newer", "New"] if path == AGENTS else ["New"])


def test_a_notice_from_the_unread_list_can_be_marked_unread_again(sqlite, press):
    (row,) = api.notify("Title", to="user")
    for state in ("read", "unread"):
        data = {"action": f"mark_{state}", "_selected_action": row.pk}
        assert (
            press(f"{NOTIFICATIONS}?state=unread", **data) == f"1 notification marked as {state}."
        )
    assert api.list_notifications("user") == [row]


def test_a_notices_page_has_all_of_its_body(sqlite, redis, page, clock):
    tick()
    with redis.stopped():
        tick()
    tick()
    with api.silence(60):
        for version in range(12):
            clock.tick(1800)
            api.silence(60)
            tick(hub_version=str(version))
    api.end_silence()
    tick(hub_version="11")
    pages = [words(page(f"{NOTIFICATIONS}{row.pk}/change/")) for row in inbox("user")[-2:]]
    assert "cause: ConnectionError" in pages[0]
    assert "earlier changes not shown: 4" in pages[1]


@pytest.mark.swallows("format 9")
def test_the_preview_claims_nothing_about_an_unreadable_baseline(sqlite, home, page):
    home.mkdir()
    (home / "env-health-baseline.json").write_text('{"format": 9}')
    text = words(page(PREVIEW))
    assert ("With each turn Nothing is added." in text, "well" in text) == (True, False)


def test_the_agents_list_and_the_preview_name_instances_and_ids(database, page, elsewhere):
    (ours,) = api.notify("Ours", to="agent")
    with elsewhere():
        (theirs,) = api.notify("Theirs", to="agent")
    preview = page(PREVIEW)
    assert "instance (default)" in part(preview, "eh-instance")
    assert (f"[id:{ours.pk}]" in preview, "Theirs" in preview) == (True, False)
    link = html.unescape(re.search(r'href="([^"]*)">Its unread', preview)[1])
    assert linked(page(link), AGENTS) == [ours.pk]
    text = words(page(AGENTS))
    assert (f"Ours id:{ours.pk}(default)" in text, f"id:{theirs.pk}east" in text) == (True, True)
    for term in ("{}", "id:{}", "[id:{}]", "(ids: 99999999999999999999999, {})"):
        assert linked(page(f"{AGENTS}?q={term.format(ours.pk)}"), AGENTS) == [ours.pk]


@pytest.mark.parametrize("path", [NOTIFICATIONS, INCIDENTS])
def test_a_search_with_too_many_words_is_refused(sqlite, page, path):
    assert "A search may have at most 50 words." in page(f"{path}?q={'word+' * 1100}")


@pytest.mark.swallows("database is locked")
def test_a_locked_database_is_called_locked(sqlite, admin_client):
    (row,) = api.notify("Title", to="user")
    connections["default"].cursor().execute("PRAGMA busy_timeout = 50")
    with closing(sqlite3.connect(connections["default"].settings_dict["NAME"])) as other:
        other.execute("BEGIN IMMEDIATE")
        marking = {"action": "mark_read", "_selected_action": row.pk}
        response = admin_client.post(NOTIFICATIONS, marking)
    connections["default"].close()
    assert response.status_code == 503
    assert "The database gave an error OperationalError: database is locked" in words(response.text)


def test_a_nul_in_a_filter_is_a_wrong_filter_and_no_database_error(postgres, admin_client):
    assert admin_client.get(f"{INCIDENTS}?key=%00").url == f"{INCIDENTS}?e=1"
