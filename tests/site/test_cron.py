import json
import shutil
import sys

import pytest

from envhealth.api import environment_status
from tests.support.crontab import ScratchCrontab
from tests.support.readings import titles
from tests.support.servers import PASSWORD
from tests.support.site import ROOT

OTHERS = b"MAILTO=me\n# caf\xe9\r\n\n@daily backup # django-cronjobs for another\n1 2 * * * last"


@pytest.fixture
def home(tmp_path, configure):
    configure(HOME=(folder := tmp_path / "my 100% #1 'home' 家"))
    return folder


@pytest.fixture
def crontab(site, tmp_path):
    """A checkout in an awkward path, whose crontab is a scratch one."""
    crontab = ScratchCrontab(tmp_path / "cron")
    site.cwd = tmp_path / "check out 50% #2"
    for name in ("habitat_site", "templates"):
        shutil.copytree(ROOT / name, site.cwd / name)
    site.command = [sys.executable, shutil.copy(ROOT / "manage.py", site.cwd)]
    crontab.settings = site.cwd / "habitat_site/settings.py"
    append(crontab.settings, crontab.setting)
    return crontab


def append(file, text):
    file.write_text(file.read_text() + text)


def test_case_15_the_job_sees_the_servers_or_add_refuses(postgres, redis, site, crontab, home):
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


def test_add_show_and_remove_keep_every_other_line(site, crontab):
    crontab.table.write_bytes(OTHERS)
    for _ in range(2):
        line = site.run("crontab", "add").stdout.splitlines()[1]
        assert crontab.table.read_bytes() == OTHERS + f"\n{line}\n".encode()
    assert line in site.run("crontab", "show").stdout
    assert line in site.run("crontab", "remove").stdout
    assert crontab.table.read_bytes() == OTHERS + b"\n"
    assert "no line" in site.run("crontab", "show").stdout


def test_two_habitats_have_a_line_each(site, crontab, tmp_path):
    site.run("crontab", "add")
    site.run("crontab", "add", FREEANIMA_HOME=str(tmp_path / "second"))
    site.run("crontab", "remove")
    (line,) = crontab.table.read_text().splitlines()
    assert "second" in line


def test_a_hosts_jobs_are_installed_and_replaced_beside_the_tick(site, crontab):
    for hour in (3, 4):
        append(crontab.settings, f"CRONJOBS = [('0 {hour} * * *', 'builtins.print', ['ran'])]\n")
        site.run("crontab", "add")
    job, tick = crontab.table.read_text().splitlines()
    assert (job[:9], tick[:11]) == ("0 4 * * *", "*/5 * * * *")
    assert site.run("crontab", "run", job.partition("crontab run ")[2].split()[0]).stdout == "ran\n"
    assert "No job has the hash" in site.fails("crontab", "run", "0123")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("list-fails", "permission denied"), ("refuses", "errors in"), ("forgets", "did not keep")],
)
def test_add_never_claims_a_false_success(site, crontab, fault, cause):
    crontab.table.write_bytes(OTHERS)
    (crontab.folder / fault).touch()
    assert cause in site.fails("crontab", "add")
    assert crontab.table.read_bytes() == OTHERS


def test_add_names_a_missing_crontab_program(site, crontab):
    crontab.executable.unlink()
    assert "install cron" in site.fails("crontab", "add")


def test_add_refuses_a_job_that_cannot_start_and_warns_of_lesser_differences(site, crontab):
    append(crontab.settings, "import os; os.environ['ONLY_IN_THE_SHELL']\n")
    assert "ONLY_IN_THE_SHELL" in site.fails("crontab", "add", ONLY_IN_THE_SHELL="1")
    crontab.table.write_text('ONLY_IN_THE_SHELL = "1"\n')
    added = site.run("crontab", "add", ONLY_IN_THE_SHELL="1", ENVHEALTH_VERSION="9")
    assert "another VERSION" in added.stderr


def test_case_16_an_unrelated_failing_check_stops_no_tick(site, crontab):
    append(crontab.settings, "STATICFILES_DIRS = 'not a list'\n")
    assert "staticfiles.E001" in site.run("check", status=1).stderr
    site.run("crontab", "add")
    crontab.run_job(site)
    assert site.tick()["action"] == "quiet"


def test_the_job_fails_when_the_tick_does(site, crontab, home):
    site.run("crontab", "add")
    (home / "env-health-baseline.json").write_text(json.dumps({"format": 9}))
    assert "format 9" in crontab.run_job(site, status=1).stderr
