"""A project's own tests leave its live state alone, although they never call `isolated()`."""

import json
import sys

import pytest

from tests.support.project import Project, on_servers
from tests.support.servers import free_port, wait_until
from tests.support.site import fetch, wait_for_http

TESTS = """
import threading
from unittest import mock

from django.test import TestCase

import mysite.wsgi  # it asks for a ticker
from envhealth import api


class Provider(TestCase):
    def test_a_failing_provider(self):
        for _ in range(5):
            with self.assertRaises(OSError), api.track("model"):
                mock.Mock(side_effect=OSError("mock 500"))()
        api.run_tick({"disk_free_band": 6 << 30})
        api.notify("mock notice", push=True)
        api.report_mcp(0, 77)
        self.assertEqual(api.run_tick({"disk_free_band": 0}).action, "notified")
        api.silence(60, reason="mock silence")

    def test_there_is_no_ticker(self):
        self.assertNotIn("envhealth loop", [thread.name for thread in threading.enumerate()])


class Backup(TestCase):
    def test_it_works(self):
        for _ in range(5):
            with api.track("backup"):
                pass

    def test_the_prompt(self):
        for _ in range(7):
            api.record_message("c", "user")
        self.assertIn("Today: 7 user messages", api.system_prompt())
"""
FAILED_BACKUPS = """
for _ in range(3):
    with __import__("contextlib").suppress(OSError), api.track("backup"):
        raise OSError("No space left")
"""
LIVE_TICKS = """
from envhealth import api
import time
while True:
    print(api.run_tick({"disk_free_band": 50 << 30}).action, flush=True)
    time.sleep(0.3)
"""
RUNNERS = {
    "django": ["manage.py", "test", "--parallel", "2"],
    "pytest": ["-m", "pytest", "--ds=mysite.settings", "--disable-plugin-autoload"],
}


@pytest.mark.long
@pytest.mark.parametrize("runner", RUNNERS)
def test_nothing_leaves_the_tests_while_a_live_tick_runs(home, redis, webhook, tmp_path, runner):
    project = Project(home, "mysite", on_servers(redis, webhook))
    project.add("wsgi", "register_habitat(tick=True)")
    (project.cwd / "test_all.py").write_text(TESTS)
    (scratch := tmp_path / "tmp").mkdir()
    project.run("migrate")
    project.python(FAILED_BACKUPS)

    with project.started([*project.command, "shell", "-v0", "-c", LIVE_TICKS]) as live:
        wait_until(lambda: webhook.messages)
        keys = set(redis.call("KEYS", "*"))
        command = [sys.executable, *RUNNERS[runner]]
        result = project.execute(
            command, TMPDIR=str(scratch), PYTEST_PLUGINS="pytest_django.plugin"
        )
        assert "4 passed" in result.stdout or "Ran 4 tests" in result.stderr
        ticks = len(live.log.read_text().split())
        wait_until(lambda: len(live.log.read_text().split()) > ticks + 1)

    assert set(live.log.read_text().split()) == {"baseline_init", "quiet"}
    assert len(webhook.fetches) <= len(live.log.read_text().split()) + 1
    (alarm,) = webhook.messages
    assert "No space left" in alarm["message"]
    assert set(redis.call("KEYS", "*")) == keys
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"mock 500" not in stored
    status = json.loads(project.run("envhealth_status", "--json").stdout)
    assert ([i["key"] for i in status["incidents"] if not i["ended_at"]]) == ["backup.status"]
    assert (status["silences"], status["markers"]["mcp_servers"]) == ([], 0)
    assert "No habitat is registered" in status["blindness"][0]
    assert "No message from the user" in project.run("envhealth_prompt").stdout
    assert list(scratch.glob("envhealth-*")) == []


def test_a_live_site_that_imports_the_test_frameworks_stays_live(home):
    project = Project(home, "mysite")
    imports = "import django.test, pytest_django, django.core.mail as mail\nmail.outbox = []"
    assert (
        project.python(f"{imports}\nfrom envhealth.conf import conf\nprint(conf.home)")
        == f"{home}\n"
    )


EAGER_APP = """
from contextlib import suppress

from django.apps import AppConfig
from django.db import Error


class Eager(AppConfig):
    name = "eager"

    def ready(self):
        import os

        from envhealth import api

        if "EAGER" in os.environ:
            api.report_mcp(0, 3)
            with suppress(Error):
                api.notify("from the tests", push=True)
"""
STARTS_PROCESSES = """
import subprocess
import sys
import unittest


class Commands(unittest.TestCase):
    def test_a_job_that_fails(self):
        manage = [sys.executable, "manage.py"]
        subprocess.run([*manage, "envhealth_tick"])
        subprocess.run([*manage, "envhealth_run", "backup", "--", "false"])
        ticked = subprocess.run([*manage, "envhealth_tick"], capture_output=True, text=True)
        self.assertIn("backup", ticked.stdout)
"""


@pytest.fixture
def live(home, redis, webhook):
    project = Project(home, "mysite", on_servers(redis, webhook))
    (project.cwd / "eager").mkdir()
    (project.cwd / "eager/__init__.py").touch()
    (project.cwd / "eager/apps.py").write_text(EAGER_APP)
    project.add("settings", "INSTALLED_APPS.insert(0, 'eager')")
    project.run("migrate")
    project.tick()
    return project


def assert_untouched(live, webhook):
    markers = live.tick()["markers"]
    assert markers["mcp_servers"] == 0
    assert "backup.status" not in markers
    assert live.python("print([n.title for n in api.list_notifications('agent')])") == "[]\n"
    assert [title for title in webhook.titles if "disk" not in title] == []


@pytest.mark.long
@pytest.mark.parametrize("script", ["manage.py", "admin.py"])
def test_start_up_code_is_isolated_too(live, webhook, script):
    (live.cwd / "admin.py").write_text((live.cwd / "manage.py").read_text())
    live.execute([sys.executable, script, "test"], EAGER="1")
    assert_untouched(live, webhook)


@pytest.mark.long
def test_testserver_is_isolated_and_has_its_test_database(live, webhook):
    (live.cwd / "none.json").write_text("[]")
    view = "lambda request: HttpResponse(str(len(api.notify('served', push=True))))"
    live.add("urls", "from django.http import HttpResponse\nfrom envhealth import api")
    live.add("urls", f"urlpatterns.append(path('notify/', {view}))")
    port = free_port()
    command = [*live.command, "testserver", "none.json", "--noinput", "--addrport", str(port)]
    with live.started(command, EAGER="1", TMPDIR=str(live.cwd)) as server:
        wait_for_http(server, port)
        assert fetch(f"http://127.0.0.1:{port}/notify/") == (200, "2")
    assert_untouched(live, webhook)


@pytest.mark.long
@pytest.mark.parametrize("runner", RUNNERS)
def test_the_processes_that_a_test_starts_are_isolated(live, webhook, runner):
    (live.cwd / "test_commands.py").write_text(STARTS_PROCESSES)
    live.execute([sys.executable, *RUNNERS[runner]], PYTEST_PLUGINS="pytest_django.plugin")
    assert_untouched(live, webhook)


def test_another_program_with_the_argument_test_stays_live(home):
    project = Project(home, "mysite")
    source = "import django\ndjango.setup()\nfrom envhealth.conf import conf\nprint(conf.home)"
    (project.cwd / "agent.py").write_text(source)
    command = [sys.executable, "agent.py", "test"]
    assert project.execute(command, DJANGO_SETTINGS_MODULE="mysite.settings").stdout == f"{home}\n"
