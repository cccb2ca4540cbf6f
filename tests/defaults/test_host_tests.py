"""A project's own tests leave its live state alone, although they never call `isolated()`."""

import json
import sys

import pytest

from tests.support.project import Project, on_servers
from tests.support.servers import wait_until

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
