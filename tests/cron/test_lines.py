"""What `crontab` does to the table. The trial of the job is left to test_trial.py."""

import hashlib
import io
import shutil
import subprocess

import pytest
from django.core.management import CommandError, call_command

from envhealth.api import environment_status, register_habitat
from envhealth.cron import trial
from tests.support.crontab import ScratchCrontab

OTHERS = b"MAILTO=me\n# caf\xe9\r\n\n@daily backup # django-cronjobs for another\n1 2 * * * last"
JOB = ("0 3 * * *", "builtins.print", ["ran"])


@pytest.fixture
def enter(settings, tmp_path):
    """Act as the project in a folder of this name, whose settings are in `config`."""

    def enter(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        (folder / "manage.py").touch()
        settings.CRONTAB_DJANGO_MANAGE_PATH = str(folder / "manage.py")
        settings.CRONTAB_DJANGO_PROJECT_NAME = "config"
        return folder

    return enter


@pytest.fixture(autouse=True)
def scratch(settings, tmp_path, monkeypatch, enter):
    scratch = ScratchCrontab(tmp_path / "cron")
    settings.CRONTAB_EXECUTABLE = str(scratch.executable)
    monkeypatch.setattr(trial, "run", lambda command, variables: [])
    enter("shop's 50% #1")
    return scratch


def crontab(*arguments):
    call_command("crontab", *arguments, stdout=(output := io.StringIO()), stderr=io.StringIO())
    return output.getvalue()


def test_add_show_and_remove_keep_every_other_line(scratch):
    scratch.table.write_bytes(OTHERS)
    for _ in range(2):
        line = crontab("add").splitlines()[1]
        assert scratch.table.read_bytes() == OTHERS + f"\n{line}\n".encode()
    assert line in crontab("show")
    assert line in crontab("remove")
    assert scratch.table.read_bytes() == OTHERS + b"\n"
    assert "no line" in crontab("show")


def test_add_warns_until_a_habitat_is_registered():
    def warnings():
        call_command("crontab", "add", verbosity=0, stderr=(output := io.StringIO()))
        return output.getvalue()

    assert "No habitat is registered" in warnings()
    register_habitat()
    assert warnings() == ""


def test_two_habitats_have_a_line_each(scratch, configure, home):
    crontab("add")
    configure(HOME=home.with_name("second"))
    crontab("add")
    configure(HOME=home)
    crontab("remove")
    (line,) = scratch.table.read_text().splitlines()
    assert "second" in line


def test_a_hosts_jobs_are_installed_and_replaced_beside_the_tick(scratch, settings, capsys):
    for hour in (3, 4):
        settings.CRONJOBS = [(f"0 {hour} * * *", *JOB[1:])]
        crontab("add")
    job, tick = scratch.table.read_text().splitlines()
    assert (job[:9], tick[:11]) == ("0 4 * * *", "*/5 * * * *")
    crontab("run", job.partition("crontab run ")[2].split()[0])
    assert capsys.readouterr().out == "ran\n"
    with pytest.raises(CommandError, match="No job has the hash"):
        crontab("run", "0123")


def test_another_projects_lines_are_kept_though_it_has_the_same_home(scratch, settings, enter):
    settings.CRONJOBS = [JOB]
    crontab("add")
    first = scratch.table.read_text()
    enter("blog")
    assert "no line" in crontab("remove")
    crontab("add"), crontab("add")
    assert scratch.table.read_text().removeprefix(first).count("\n") == 2
    crontab("remove")
    assert scratch.table.read_text() == first


def test_a_project_that_has_moved_replaces_its_old_lines(scratch, settings, enter):
    settings.CRONJOBS = [JOB]
    old = enter("before")
    crontab("add")
    shutil.rmtree(old)
    enter("after")
    crontab("add")
    assert ["/after" in line for line in scratch.table.read_text().splitlines()] == [True, True]


@pytest.mark.parametrize("more", ["", ", redis 0123abcd"])
def test_a_line_of_an_earlier_release_runs_and_is_replaced(sqlite, scratch, enter, home, more):
    habitat = hashlib.sha256(f"{home}\0".encode()).hexdigest()[:8]
    scratch.table.write_text(
        f"*/5 * * * * cd {enter('shop')} && export FREEANIMA_HOME={home} && /old/python manage.py "
        f"crontab run 8d8c49cfa2af780231ff691519837247 --settings=config.settings "
        f"# django-cronjobs for config (envhealth {habitat}{more})\n"
    )
    crontab("run", "8d8c49cfa2af780231ff691519837247")
    assert environment_status()["last_tick"]
    crontab("add")
    (line,) = scratch.table.read_text().splitlines()
    assert "/old/python" not in line


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("list-fails", "permission denied"), ("refuses", "errors in"), ("forgets", "did not keep")],
)
def test_add_never_claims_a_false_success(scratch, fault, cause):
    scratch.table.write_bytes(OTHERS)
    (scratch.folder / fault).touch()
    with pytest.raises(CommandError, match=cause):
        crontab("add")
    assert scratch.table.read_bytes() == OTHERS


def test_debians_reason_for_refusing_a_long_line_is_shown(scratch, settings, program):
    real = program("crontab", "cron")
    if b"dry" not in subprocess.run([real, "-h"], capture_output=True).stderr:
        pytest.skip("This crontab has no dry run, as Debian's has")
    scratch.executable.write_text(f'#!/bin/sh\n[ "$1" = -l ] || exec {real} -n "$1"\n')
    settings.CRONTAB_COMMAND_PREFIX = f"PADDING={'x' * 1000}"
    with pytest.raises(CommandError, match="command too long"):
        crontab("add")


@pytest.mark.swallows("FileNotFoundError")
def test_add_names_a_missing_crontab_program(scratch):
    scratch.executable.unlink()
    with pytest.raises(CommandError, match="install cron"):
        crontab("add")
