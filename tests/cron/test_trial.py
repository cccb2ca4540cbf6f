"""The tick's line, tried and run as cron would run it."""

import json
import shutil
import sys

import pytest

from envhealth.api import environment_status
from tests.support.crontab import ScratchCrontab
from tests.support.readings import titles
from tests.support.servers import PASSWORD
from tests.support.site import ROOT


@pytest.fixture
def home(tmp_path, configure):
    configure(HOME=(folder := tmp_path / "my 100% #1 'home' 家"))
    return folder


@pytest.fixture
def crontab(site, tmp_path):
    """A checkout in an awkward path, whose crontab is a scratch one."""
    crontab = ScratchCrontab(tmp_path / "cron")
    site.cwd = tmp_path / "check out 50% #2"
    for name in ("envhealth", "habitat_site", "templates"):
        shutil.copytree(ROOT / name, site.cwd / name)
    site.command = [sys.executable, shutil.copy(ROOT / "manage.py", site.cwd)]
    crontab.settings = site.cwd / "habitat_site/settings.py"
    append(crontab.settings, crontab.setting)
    return crontab


def append(file, text):
    file.write_text(file.read_text() + text)


@pytest.mark.long
def test_the_job_sees_the_servers_or_add_refuses(postgres, redis, site, crontab, home):
    site.tick(ENVHEALTH_VERSION="old")
    refusal = site.fails("crontab", "add")
    assert "another database and Redis" in refusal
    assert str(home / "habitat.env") in refusal
    assert not crontab.table.exists()

    names = ("DATABASE_URL", "REDIS_URL")
    (home / "habitat.env").write_text("".join(f"{name}={site.env[name]}\n" for name in names))
    added = site.run("crontab", "add")
    job = crontab.run_job(site)

    assert job.stdout + job.stderr == ""
    assert PASSWORD not in crontab.table.read_text() + refusal + added.stdout
    assert titles()[0].startswith("Version changed")
    assert environment_status()["stored_in"] == "redis"


def test_add_refuses_a_job_that_cannot_start_and_warns_of_lesser_differences(site, crontab):
    append(crontab.settings, "import os; os.environ['ONLY_IN_THE_SHELL']\n")
    assert "ONLY_IN_THE_SHELL" in site.fails("crontab", "add", ONLY_IN_THE_SHELL="1")
    crontab.table.write_text('ONLY_IN_THE_SHELL = "1"\n')
    lesser = {"VERSION": "9", "IGNORE": "os", "HEARTBEAT_URL": "http://127.0.0.1:1/s3cret"}
    lesser["TIMEOUT"] = "5"
    shell = {f"ENVHEALTH_{key}": value for key, value in lesser.items()}
    added = site.run("crontab", "add", ONLY_IN_THE_SHELL="1", **shell)
    assert all(f"another {key}" in added.stderr for key in lesser)
    assert "s3cret" not in added.stdout + added.stderr + crontab.table.read_text()


@pytest.mark.long
def test_an_unrelated_failing_check_stops_no_job_but_a_failing_tick_fails_it(site, crontab, home):
    append(crontab.settings, "STATICFILES_DIRS = 'not a list'\n")
    assert "staticfiles.E001" in site.run("check", status=1).stderr
    site.run("crontab", "add")
    crontab.run_job(site)
    assert environment_status()["last_tick"]
    (home / "env-health-baseline.json").write_text(json.dumps({"format": 9}))
    assert "format 9" in crontab.run_job(site, status=1).stderr


def test_a_proxy_that_cron_lacks_is_a_warning_until_the_file_sets_it(site, crontab, home):
    home.mkdir()
    (home / "habitat.env").write_text("ENVHEALTH_NOTIFY_URLS=json://127.0.0.1:1\n")
    proxy = {"HTTPS_PROXY": "http://127.0.0.1:1"}
    assert "another HTTPS_PROXY; set it in" in site.run("crontab", "add", **proxy).stderr
    append(home / "habitat.env", "https_proxy=http://127.0.0.1:1\n")
    assert "PROXY" not in site.run("crontab", "add", **proxy).stderr
