"""`envhealth_run` and CRONJOBS, in real processes."""

import re
import signal
import subprocess
import sys

import psutil
import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.core.tracked import Tracked
from envhealth.cron import trial
from envhealth.markers.calls import jobs, outcomes
from tests.support.crontab import ScratchCrontab
from tests.support.project import Project
from tests.support.readings import tick
from tests.support.site import wait_for_output


def run(site, *command, data=b"", **env):
    command = [*site.command, "envhealth_run", "backup", "--", *command]
    return subprocess.run(
        command, input=data, capture_output=True, env=site.env | env, cwd=site.cwd
    )


def last_error():
    return outcomes.after("backup", Tracked())[-1].error


def test_input_output_and_the_environment_pass_unchanged(site):
    data = bytes(range(256)) * 999
    result = run(site, "tee", "/dev/stderr", data=data)
    assert (result.returncode, result.stdout, result.stderr, last_error()) == (0, data, data, "")
    assert (
        run(site, "sh", "-c", 'echo "$TZ" "$@"', "sh", "--version", "--", "-h").stdout
        == b" --version -- -h\n"
    )


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        (
            ["sh", "-c", "echo a >&2; echo passwd=pw >&2; echo >&2; exit 3"],
            3,
            "exit status 3 (passwd=***)",
        ),
        (["sh", "-exc", "false -u root -phunter2 app"], 1, "exit status 1 (+ false)"),
        (["sh", "-c", "echo 'error: a\n  b\nc' >&2; exit 1"], 1, "exit status 1 (error: a)"),
        (["sh", "-c", "kill -9 $$"], -9, "killed by SIGKILL"),
        (["no-such-program"], 127, "exit status 127 (no-such-program: No such file or directory)"),
        (["/dev/null"], 126, "exit status 126 (/dev/null: Permission denied)"),
        (["sh", "-c", "sleep 0.7 >/dev/null & echo left >&2; exit 1"], 1, "exit status 1 (left)"),
    ],
)
def test_a_failure_has_its_status_and_the_line_of_its_error(site, command, status, cause):
    assert (run(site, *command).returncode, last_error()) == (status, cause)


def test_a_signal_reaches_the_command_and_only_a_tail_of_stderr_is_held(site):
    flood = "head -c 300000000 /dev/zero >&2"
    script = f"{flood}; trap 'exit 7' TERM; echo ready; while sleep 0.1; do :; done"
    wrapped = [*site.command, "envhealth_run", "backup", "--", "sh", "-c", script]
    with site.started(["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *wrapped]) as process:
        wait_for_output(process, "ready")
        assert psutil.Process(process.pid).memory_info().rss < 150 << 20
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), last_error()) == (7, "exit status 7")


@pytest.mark.parametrize(
    "source", [None, "SECRET_KEY = 'x'", "raise KeyError('DB')", "raise SystemExit('Set DB')"]
)
def test_the_command_runs_untouched_under_another_projects_settings(site, tmp_path, source):
    if source:
        (tmp_path / "shop.py").write_text(source)
    script = 'echo "$DJANGO_SETTINGS_MODULE [$TZ]"; yes | head -n 1; exit 4'
    result = run(site, "sh", "-c", script, DJANGO_SETTINGS_MODULE="shop", PYTHONPATH=str(tmp_path))
    assert (result.returncode, result.stdout) == (4, b"shop []\ny\n")
    assert re.fullmatch(b"habitat cannot record this run: .*shop.*\n", result.stderr)


@pytest.mark.parametrize("broken", ["HOME", "habitat.env", "servers", "a project's settings"])
def test_the_command_runs_whatever_is_wrong_with_envhealth(site, home, broken):
    if broken == "HOME":
        home.write_text("a file")
    elif broken == "habitat.env":
        home.mkdir()
        (home / "habitat.env").write_text("what is this")
    elif broken == "servers":
        site.env |= {"DATABASE_URL": "postgres://127.0.0.1:1/x", "REDIS_URL": "redis://127.0.0.1:1"}
    else:
        site = Project(home, "mysite", "ENVHEALTH = {'HOME': 5, 'JOBS': 5}")
    result = run(site, "sh", "-c", "echo ran; exit 4")
    assert (result.returncode, result.stdout) == (4, b"ran\n")


@pytest.mark.long
def test_a_cronjobs_line_reports_its_exception_from_an_empty_environment(home, tmp_path):
    crontab = ScratchCrontab(tmp_path / "cron")
    project = Project(home, "mysite", crontab.setting + "CRONJOBS = [('0 3 * * *', 'work.export')]")
    (project.cwd / "work.py").write_text("def export():\n    raise KeyError('plan')")
    project.run("migrate")
    assert "export.status" not in project.tick()["markers"]
    project.run("crontab", "add")
    assert project.tick()["markers"]["export.status"] == "ok"

    line = crontab.table.read_text().splitlines()[0].removeprefix("0 3 * * * ")
    result = subprocess.run(["/bin/sh", "-c", line], env={}, cwd="/", capture_output=True)
    assert (result.returncode, b"KeyError: 'plan'" in result.stderr) == (1, True)
    assert project.tick()["markers"]["export.status"] == "failing"
    assert project.python("print(api.list_incidents()[0].cause)") == "KeyError: 'plan'\n"


def test_a_cronjobs_line_that_stops_running_is_overdue_until_it_is_removed(
    sqlite, settings, tmp_path, monkeypatch, clock
):
    settings.CRONTAB_EXECUTABLE = str(ScratchCrontab(tmp_path / "cron").executable)
    monkeypatch.setattr(trial, "run", lambda command, variables: [])
    clean = (jobs.CALL_COMMAND, ["clearsessions"])
    settings.CRONJOBS = [("*/5 * * * *", *clean), ("@monthly", *clean)]
    call_command("crontab", "add", verbosity=0)
    for _ in range(7):
        tick()
        clock.tick(900)
    status = api.environment_status()
    assert list(status["jobs"]) == ["clearsessions", "clearsessions-2"]
    assert [found["value"] for found in status["conditions"]] == ["overdue"]
    call_command("crontab", "remove", verbosity=0)
    tick(), tick()
    assert (api.environment_status()["jobs"], api.environment_status()["conditions"]) == ({}, [])


def test_a_command_that_is_not_in_jobs_is_failing_after_one_run(sqlite, site):
    tick()
    run(site, "false")
    assert tick().markers["backup.status"] == "failing"
    assert "The job backup" in api.notification_context().text


def test_a_slow_reader_of_a_non_blocking_pipe_gets_all_of_stderr(site):
    code = "import os, sys; os.set_blocking(2, False); os.execv(sys.argv[1], sys.argv[1:])"
    wrapped = [*site.command, "envhealth_run", "backup", "--", "head", "-c3000000", "/dev/zero"]
    command = [sys.executable, "-c", code, *wrapped]
    slow = ["sh", "-c", '"$@" 2>&1 | (head -c 1 >/dev/null; sleep 1; wc -c)', "sh", *command]
    assert int(site.execute(slow).stdout) == 2_999_999
