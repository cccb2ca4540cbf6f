import re
import signal
import sys

import pytest
from django.contrib.auth.models import Permission, User

from envhealth import api
from tests.support.readings import tick, titles
from tests.support.servers import wait_until
from tests.support.site import fetch, wait_for_output


@pytest.mark.long
def test_serve_shows_a_password_once_stops_cleanly_and_tells_of_its_restart(sqlite, site):
    logs = []
    for number in (signal.SIGINT, signal.SIGTERM):
        with site.serving("--create-admin") as server:
            assert ".eh-badge" in fetch(f"{server.url}/static/envhealth/admin.css")[1]
            assert "already in use" in site.fails("serve", server.url.removeprefix("http://"))
            assert site.tick()["action"] == "quiet"
            server.send_signal(number)
            assert server.wait(30) == 0
        logs.append(server.log.read_text())

    assert logs[0].startswith("baseline_init: the current values are now the baseline\n  hostname")
    assert all(log.endswith("Stopped.\n") for log in logs)
    (password,) = re.findall(r"password (\S+)", "".join(logs))
    check = f"print(User.objects.get(username='admin').check_password({password!r}))"
    assert site.run("shell", "-v0", "-c", check).stdout == "True\n"
    assert titles("user") == titles("agent") == ["The habitat has restarted"]


def test_serve_remakes_its_database_and_says_what_it_has_lost_when_home_is_wiped(site, home):
    quick = (
        "import django; django.setup(); from envhealth.tick import schedule as loop; "
        "loop.INTERVAL, loop.POLL_INTERVAL = 1, 0.05; from habitat_site.cli import main; main()"
    )
    command = [sys.executable, "-c", quick, "serve", "127.0.0.1:0"]
    with site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings") as server:
        wait_for_output(server, "Serving")
        home.rename(home.with_name("wiped"))
        wait_until(lambda: api.environment_status()["markers"])
        assert (home / "habitat.sqlite3").stat().st_size
    assert api.environment_status()["blindness"][0].startswith("No habitat is registered")


def test_serve_starts_while_the_database_is_down(postgres, site):
    with postgres.stopped(), site.serving("--create-admin") as server:
        status, page = fetch(f"{server.url}/admin/", {"Cookie": "sessionid=" + "a" * 32})
    assert (status, "envhealth_status" in page) == (500, True)
    assert "The first tick waits for a minute" in server.log.read_text()


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:99999"])
def test_a_wrong_address_gets_one_line(sqlite, site, address):
    assert "is not an address" in site.fails("serve", address)


def test_behind_a_proxy(site, home):
    home.mkdir()
    (home / "habitat.env").write_text(
        "ENVHEALTH_HTTPS=1\nENVHEALTH_ALLOWED_HOSTS=habitat.example\n"
    )
    assert "no issues" in site.run("check", "--deploy", "--fail-level=WARNING").stdout
    with site.serving() as server:
        for host, status in [("habitat.example", 200), ("other.example", 400)]:
            headers = {"Host": host, "X-Forwarded-Proto": "https"}
            assert fetch(f"{server.url}/admin/login/", headers)[0] == status


def test_the_example_prompt_is_for_staff_who_may_view_notifications(sqlite, client):
    tick()
    tick(disk_free_band=0)
    assert client.get("/prompt/").status_code == 302
    client.force_login(user := User.objects.create_user("staff", is_staff=True))
    assert client.get("/prompt/").status_code == 403
    user.user_permissions.add(Permission.objects.get(codename="view_notification"))

    response = client.get("/prompt/?conversation=c", headers={"Accept-Language": "zh-hans"})
    assert response["Content-Type"] == "text/plain; charset=utf-8"
    assert response.text.startswith("You are")
    assert response.text.endswith(
        f"{api.system_prompt('c')}\n\n{api.notification_context().text}\n"
    )
    assert client.get("/prompt/?conversation=%00").status_code == 400


@pytest.mark.long
def test_stopping_and_starting_five_times_leaves_all_well(sqlite, site, admin_client):
    for number in [signal.SIGINT] * 3 + [signal.SIGTERM, signal.SIGHUP]:
        with site.serving() as server:
            server.send_signal(number)
            assert server.wait(30) == 0
    with site.serving():
        assert "All is well" in admin_client.get("/admin/envhealth/").text
    assert (titles(), api.list_incidents()) == (["The habitat has restarted"] * 5, [])


def test_a_tick_does_not_load_the_admins_pages(site):
    site.tick()
    imported = site.run("envhealth_tick", PYTHONPROFILEIMPORTTIME="1").stderr
    assert ("envhealth.tick.run" in imported, "envhealth.admin" in imported) == (True, False)
