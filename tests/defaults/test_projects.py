"""Projects that share a HOME or a Redis never see each other's state."""

import json
from contextlib import ExitStack

import pytest

from envhealth import api
from envhealth.models import StoredState
from tests.support.backups import wipe
from tests.support.project import Project, on_servers
from tests.support.readings import KEY, tick
from tests.support.servers import end, free_port
from tests.support.site import gunicorn, wait_for_http


@pytest.fixture
def enter(settings):
    return lambda name: setattr(settings, "ROOT_URLCONF", f"{name}.urls")


@pytest.mark.long
def test_two_projects_and_the_site_each_report_only_their_own_trouble(home, redis, webhook, site):
    shop, blog = (Project(home, name, on_servers(redis, webhook)) for name in ("shop", "blog"))
    with ExitStack() as stack:
        stack.enter_context(site.serving())
        servers = {}
        for project in (shop, blog):
            project.run("migrate")
            command = gunicorn(port := free_port(), application=f"{project.name}.wsgi")
            servers[project] = stack.enter_context(project.started(command))
            wait_for_http(servers[project], port)
            assert project.tick()["action"] == "baseline_init"
        end(servers[shop])
        blog.python("api.report_mcp(1, 2)")
        changed = [each.tick()["changed_keys"] for each in (shop, blog, site)]
        statuses = [
            json.loads(p.run("envhealth_status", "--json").stdout) for p in (shop, blog, site)
        ]

    assert changed == [["boot_started_at"], ["mcp_connected", "mcp_servers"], []]
    trouble = [[found["key"] for found in status["conditions"]] for status in statuses]
    assert trouble == [["boot_started_at"], ["mcp_connected"], []]
    assert [status["location"][:-7] for status in statuses[:2]] == [f"{KEY}:shop", f"{KEY}:blog"]
    assert (statuses[2]["location"], len(webhook.messages)) == (KEY, 2)


def test_the_first_project_keeps_the_plain_names_and_the_status_names_the_others(
    sqlite, home, enter
):
    enter("shop")
    tick()
    first = api.environment_status()
    api.silence(10)
    enter("blog")
    StoredState.objects.all().delete()  # it would have a database of its own
    assert api.environment_status()["markers"] == {}
    tick(hub_version="2")
    second = api.environment_status()
    assert first["location"] == str(home / "env-health-baseline.json")
    assert second["location"].startswith(str(home / "env-health-baseline-blog-"))
    assert (second["instance"], second["silences"]) == ("", [])


def test_projects_with_one_urlconf_differ_by_their_database(home, settings, enter, monkeypatch):
    enter("config")
    api.silence(10)
    monkeypatch.setitem(settings.DATABASES["default"], "NAME", "another.sqlite3")
    assert api.environment_status()["silences"] == []


def test_the_ready_site_is_one_project_whatever_its_database(home, settings, monkeypatch):
    api.silence(10)
    monkeypatch.setitem(settings.DATABASES["default"], "NAME", "another.sqlite3")
    assert len(api.environment_status()["silences"]) == 1


def test_projects_with_a_home_each_do_not_share_their_redis(redis, home, enter, configure):
    for name in ("shop", "blog"):
        enter(name)
        configure(HOME=home / name)
        api.silence(10, reason=name)
        assert [each["reason"] for each in api.environment_status()["silences"]] == [name]


def test_each_keeps_its_keys_when_a_shared_home_is_wiped(redis, home, enter):
    for name in ("shop", "blog"):
        enter(name)
        api.silence(10, reason=name)
    wipe(home)
    for name in ("blog", "shop"):
        enter(name)
        api.silence(20, reason=name)
        assert [each["reason"] for each in api.environment_status()["silences"]] == [name] * 2


def test_a_single_project_that_upgrades_keeps_its_files_and_keys(sqlite, redis, home, enter):
    """Earlier versions did not note which project came first."""
    enter("shop")
    tick()
    (home / "env-health-project.txt").unlink()
    redis.call("DEL", "anima:kv:env-health-project")
    names = set(home.iterdir())
    assert (api.environment_status()["location"], tick().action) == (KEY, "quiet")
    assert set(home.iterdir()) - names == {home / "env-health-project.txt"}
    assert redis.call("KEYS", f"{KEY}*") == [KEY.encode()]
