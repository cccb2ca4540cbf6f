"""envhealth follows what a project has said to Django, and needs no setting of its own."""

import pytest
from django.template.loader import render_to_string

from envhealth import __version__, api
from envhealth.models import Incident
from tests.support.project import Project
from tests.support.readings import tick, tick_probing, titles
from tests.support.servers import free_port
from tests.support.site import wait_for_http

WITHOUT_ADMIN = """
INSTALLED_APPS = ["envhealth"]
MIDDLEWARE = []
TEMPLATES[0] |= {"DIRS": [BASE_DIR], "OPTIONS": {}}
"""


def test_a_project_in_berlin_is_in_berlin_and_has_no_version(sqlite, settings, home, clock):
    settings.TIME_ZONE, settings.ENVHEALTH = "Europe/Berlin", {"HOME": home}
    clock.move_to("2027-01-04T23:30+01:00")
    api.record_message("c", "user")
    tick_probing("timezone", "hub_version", boot_started_at="2027-01-04T07:00:00+01:00")
    prompt = api.system_prompt()
    assert "Time zone: Europe/Berlin" in prompt
    assert [text for text in ("Shanghai", "+08:00", __version__) if text in prompt] == []
    assert api.user_activity().as_dict()["day"] == "2027-01-04"


def test_the_ready_site_is_in_shanghai_and_is_its_own_version(site):
    markers = site.tick()["markers"]
    assert (markers["timezone"][:13], markers["hub_version"]) == ("Asia/Shanghai", __version__)


@pytest.mark.long
def test_stopping_and_starting_runserver_is_nothing(home, webhook):
    project = Project(home, "mysite", f"ENVHEALTH = {{'NOTIFY_URLS': {webhook.url!r}}}")
    project.run("migrate")
    actions = [project.tick()["action"]]
    for options in ([], ["--noreload"]) * 2:
        port = free_port()
        with project.started([*project.command, "runserver", *options, str(port)]) as server:
            wait_for_http(server, port)
            actions.append(project.tick()["action"])
        actions.append(project.tick()["action"])
    assert (actions, webhook.messages) == (["baseline_init", *["quiet"] * 8], [])
    assert project.python("print(api.list_incidents())") == "[]\n"


def test_runserver_beside_the_real_server_does_not_hide_its_death(sqlite, start, monkeypatch):
    real = start()
    monkeypatch.setattr("envhealth.markers.processes.system.is_runserver", lambda: True)
    beside = start()
    tick_probing("boot_started_at")
    for child in (beside, real):
        child.kill()
        child.wait()
    tick_probing("boot_started_at")
    assert (titles(), Incident.objects.count()) == (["The habitat has stopped"], 1)


@pytest.mark.parametrize(
    ("name", "is_escaped"), [("prompt.txt", False), ("prompt.md", False), ("page.html", True)]
)
def test_the_tags_escape_except_in_a_text_template(sqlite, settings, name, is_escaped):
    tags = "{% load envhealth %}{% system_prompt %}{% notification_context as text %}{{ text }}"
    files = {"prompt.txt": tags, "prompt.md": tags, "page.html": "{% include 'prompt.txt' %}"}
    options = {"loaders": [("django.template.loaders.locmem.Loader", files)]}
    settings.TEMPLATES = [{"BACKEND": settings.TEMPLATES[0]["BACKEND"], "OPTIONS": options}]
    tick(disk_free_band=0)
    text = render_to_string(name)
    for tag in ("env_health", "notification_context"):
        assert (f"&lt;{tag}&gt;" in text, f"<{tag}>" in text) == (is_escaped, not is_escaped)


def test_before_any_message_the_activity_says_so_and_a_long_absence_has_zeros(sqlite, clock):
    assert "No message from the user had been recorded" in api.user_activity_stats()
    assert "Today" not in api.user_activity_stats()
    api.record_message("c", "user")
    clock.tick(400 * 86400)
    assert "Last 365 days: 0 user messages" in api.user_activity_stats()


def test_all_but_the_admin_works_without_djangos_admin(home):
    project = Project(home, "mysite", WITHOUT_ADMIN)
    (project.cwd / "mysite/urls.py").write_text("urlpatterns = []")
    (project.cwd / "prompt.txt").write_text("{% load envhealth %}{% system_prompt %}")
    project.run("migrate")
    project.tick()
    render = "from django.template.loader import render_to_string as r; print(r('prompt.txt'))"
    assert "Free disk" in project.python(render)
