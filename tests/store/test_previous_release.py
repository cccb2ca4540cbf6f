"""The previous release goes on working between `migrate` and its restart."""

import re
import subprocess
import sys

import pytest

from tests.support.servers import wait_until
from tests.support.site import ROOT, Site, wait_for_output

pytestmark = pytest.mark.long

PREVIOUS = "61e3889"
CHAT = """
import itertools, os, time, envhealth
from envhealth import api
print("version", envhealth.__version__, flush=True)
api.register_habitat()
history = []
for turn in itertools.count(1):
    key = f"c{turn // 5}"
    context = api.notification_context(key)
    history = context.attach([*history[-10:], {"role": "user", "content": "Hi"}])
    assert "<env_health>" in api.system_prompt(key)
    with api.track("model"):
        history.append({"role": "assistant", "content": "Hello"})
    api.mark_read(context.ids)
    assert api.record_message(key, "user", message_id=turn)
    assert api.notify(f"Turn {turn}", to="user")
    print("turn", turn, flush=True)
    if os.path.exists("stop"):
        break
    time.sleep(0.02)
"""
COUNT = "from envhealth.models import Message; print(Message.objects.count())"


@pytest.fixture
def previous(site, tmp_path):
    (folder := tmp_path / "previous").mkdir()
    archive = subprocess.run(["git", "archive", PREVIOUS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This needs a clone with its history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    old = Site(site.home, [sys.executable, "manage.py"], folder)
    old.env = site.env
    return old


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def empty_database(request, site, postgres_server, tmp_path):
    if request.param == "SQLite":
        site.env["DATABASE_URL"] = f"sqlite:///{tmp_path}/site.sqlite3"
        return
    if postgres_server is None:
        pytest.skip("Install PostgreSQL: apt-get install postgresql")
    postgres_server.sql("DROP DATABASE IF EXISTS upgraded")
    postgres_server.sql("CREATE DATABASE upgraded")
    site.env["DATABASE_URL"] = postgres_server.url("upgraded")


def turns(habitat):
    assert habitat.poll() in (None, 0), habitat.log.read_text()
    return len(re.findall(r"(?m)^turn", habitat.log.read_text()))


def wait_for_more_turns(habitat):
    so_far = turns(habitat)
    wait_until(lambda: turns(habitat) >= so_far + 10)


def test_it_records_every_message_and_answers_every_turn(site, previous, empty_database):
    previous.run("migrate")
    with previous.started([*previous.command, "shell", "-v0", "-c", CHAT]) as habitat:
        assert wait_for_output(habitat, r"version (\S+)\n")[1] == "0.3.0"
        wait_for_more_turns(habitat)
        previous.tick()
        previous.tick(ENVHEALTH_VERSION="2")

        assert "envhealth.0008" in site.run("migrate").stdout
        wait_for_more_turns(habitat)
        markers = site.tick()["markers"]  # as cron does, with the new code
        wait_for_more_turns(habitat)
        (previous.cwd / "stop").touch()
        assert habitat.wait(30) == 0

    assert (markers["model.status"], markers["boot_started_at"][:2]) == ("ok", "20")
    assert int(site.run("shell", "-v0", "-c", COUNT).stdout) == turns(habitat)
