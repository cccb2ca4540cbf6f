"""The site with no configuration, with a settings file, and with wrong values."""

import json
import runpy
import stat
import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured

from envhealth import __version__
from envhealth.conf import conf
from habitat_site.environment import read_file
from tests.support.servers import PASSWORD, free_port
from tests.support.site import ROOT

CLEAN = "# The habitat\nENVHEALTH_VERSION=1.2\nENVHEALTH_INSTANCE=东\nOTHER_TOOL=x\n"


@pytest.fixture
def load(home, monkeypatch):
    """The site's settings under some variables, without a new process."""

    def load(**variables):
        for name, value in (variables | {"FREEANIMA_HOME": str(home)}).items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(str(ROOT / "habitat_site/settings.py"))

    return load


@pytest.mark.long
def test_the_tick_works_as_the_very_first_command_even_four_at_once(site, home):
    command = [*site.command, "envhealth_tick", "--json"]
    ticks = [subprocess.Popen(command, env=site.env, stdout=-1, stderr=-1) for _ in range(4)]
    outputs = [process.communicate() for process in ticks]

    assert {errors for _, errors in outputs} == {b""}
    assert [json.loads(output)["action"] for output, _ in outputs].count("baseline_init") == 1
    assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}
    show = "from django.conf import settings as s; print(s.DEBUG, s.SECRET_KEY)"
    expected = f"False {(home / 'secret-key').read_text()}\n"
    assert site.run("shell", "-v0", "-c", show).stdout == expected


def test_migrate_by_hand_also_makes_a_private_database(site, home):
    assert "Applying envhealth.0001_initial" in site.run("migrate").stdout
    assert stat.S_IMODE((home / "habitat.sqlite3").stat().st_mode) == 0o600


def test_no_other_database_is_migrated(postgres, site):
    postgres.sql("CREATE DATABASE untouched")
    result = site.run("envhealth_tick", DATABASE_URL=postgres.url("untouched"))
    assert "not migrated; run `migrate`" in result.stderr
    assert postgres.sql("SELECT * FROM pg_tables WHERE schemaname = 'public'", "untouched") == []


def test_a_damaged_embedded_database_does_not_stop_the_tick(site, home):
    site.tick()
    (home / "habitat.sqlite3").write_text("not a database, but long enough to have a header")
    assert site.tick(ENVHEALTH_VERSION="2")["action"] == "held"
    assert "not a database" in site.fails("envhealth_activity")


def test_the_environment_wins_over_the_file(load, home):
    home.mkdir()
    (home / "habitat.env").write_text(CLEAN + "ENVHEALTH_IGNORE='os\n rss_band'")
    assert load()["ENVHEALTH"]["VERSION"] == "1.2"
    given = load(ENVHEALTH_VERSION="2")["ENVHEALTH"]
    assert (given["VERSION"], given["INSTANCE"], given["IGNORE"]) == ("2", "东", ["os", "rss_band"])


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("=", " = ").replace("\n", "  \n\n  ").encode(),
        "export ENVHEALTH_VERSION='1.2'\nENVHEALTH_INSTANCE=\"东\" # east".encode(),
    ],
)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    found = read_file(tmp_path / "file")
    assert (found["ENVHEALTH_VERSION"], found["ENVHEALTH_INSTANCE"]) == ("1.2", "东")


def test_a_comment_after_an_empty_value_is_no_value(tmp_path):
    (tmp_path / "file").write_text("ENVHEALTH_API_TOKEN= # none yet\n")
    assert read_file(tmp_path / "file") == {"ENVHEALTH_API_TOKEN": ""}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n\nREDIS_URL redis://:s3cret@host", "line 3 is not of the form"),
        (b"\nREDIS_URL='redis://:s3cret@host", "line 2 is not of the form"),
        (b"redis://:s3cret@host", "line 1 is not of the form"),
        (b"DATABSE_URL=s3cret", "the closest is DATABASE_URL"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        (b"\nENVHEALTH_VERSION=caf\xe9", "line 2 is not UTF-8"),
        ("ENVHEALTH_VERSION=“s3cret”".encode(), "typographic quotes"),
    ],
)
def test_a_wrong_file_is_named_by_line_and_never_quoted(load, home, data, cause):
    home.mkdir()
    (home / "habitat.env").write_bytes(data)
    with pytest.raises(ImproperlyConfigured, match=cause) as error:
        load()
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://me:s3cret@127.0.0.1/db"),
        ("DATABASE_URL", "postgres://me:s3cret/x@127.0.0.1/db"),
        ("DATABASE_URL", "postgres://me:s3cret@127.0.0.1:port/db"),
        ("DATABASE_URL", "postgres://me:s3cret@127.0.0.1"),
        ("DATABASE_URL", "postgres://me:s3cret@127.0.0.1:1,127.0.0.1:port/db"),
        ("DATABASE_URL", "postgres://me:s3cret,1/x@127.0.0.1/db"),
        ("REDIS_URL", "127.0.0.1:6379"),
        ("REDIS_URL", "redis://:s3cret@127.0.0.1:99999"),
        ("REDIS_URL", "redis://:s3cret@127.0.0.1/first"),
        ("ENVHEALTH_INSTANCE", "a/b"),
    ],
)
def test_a_wrong_place_for_the_state_stops_the_site_and_no_secret_is_quoted(load, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"^{name} must") as error:
        load(**{name: value})
    assert "s3cret" not in str(error.value)


def test_a_wrong_place_for_the_state_gets_one_line(site):
    line = site.fails("envhealth_tick", ENVHEALTH_INSTANCE="a/b")
    assert line.startswith("habitat: ENVHEALTH_INSTANCE must be")


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("ENVHEALTH_HEARTBEAT_URL", "127.0.0.1/s3cret", "must start with http"),
        ("ENVHEALTH_TIME_ZONE", "Asia", "must be a time zone"),
        ("ENVHEALTH_TIMEOUT", "soon", "must be a number"),
        ("ENVHEALTH_LANGUAGE", "tlh", "must be en or"),
        ("ENVHEALTH_HTTPS", "maybe", "must be true or false"),
        ("ENVHEALTH_ALLOWED_HOSTS", "https://example.com", "must be host names"),
        ("ENVHEALTH_DISKS", "a=/tmp,b=/var", "must have only spaces between"),
        ("ENVHEALTH_DISKS", "/srv/media", "must be entries of the form name=value"),
        ("ENVHEALTH_NOTIFY_URL", "json://s3cret", "the closest is ENVHEALTH_NOTIFY_URLS"),
        ("ENVHEALTH_TIMEZONE", "UTC", "the closest is ENVHEALTH_TIME_ZONE"),
    ],
)
def test_any_other_wrong_variable_is_named_and_the_site_starts(load, name, value, problem):
    (error,) = map(str, load(**{name: value})["ENVHEALTH_VARIABLE_ERRORS"])
    assert (error.startswith(name), problem in error, "s3cret" in error) == (True, True, False)


def test_other_programs_variables_with_our_prefix_are_no_error(load):
    given = load(ENVHEALTH_PORT="tcp://10.0.0.1:80", ENVHEALTH_SERVICE_HOST="10.0.0.1")
    assert given["ENVHEALTH_VARIABLE_ERRORS"] == []


def test_a_misspelt_variable_fails_the_check_but_not_the_tick(site, home):
    home.mkdir()
    (home / "habitat.env").write_text("envhealth_timezone=UTC")
    errors = site.run("check", status=1, ENVHEALTH_NOTIFY_URL="json://127.0.0.1:1").stderr
    assert "ENVHEALTH_NOTIFY_URL is not a setting" in errors
    assert f"envhealth_timezone in {home}/habitat.env is not a setting" in errors
    assert site.tick()["markers"]["envhealth.settings"] == "wrong"


def test_each_failed_login_is_logged_without_what_was_typed(sqlite, client, caplog):
    for _ in range(20):
        client.post("/admin/login/", {"username": "hunter2", "password": "hunter2"})
    assert caplog.messages == ["A login failed, from 127.0.0.1."] * 20


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me:a,b@one:1,two/db?sslmode=require", ("one,two", "1,5432", "db", "a,b")),
        ("postgresql://[::1]:1,%2Frun%2Fpg/db", ("::1,/run/pg", "1,5432", "db", "")),
        ("postgres://me:a,b@one/db", ("one", "", "db", "a,b")),
        ("postgres://?service=habitat", ("", "", "", "")),
        ("postgres://one?dbname=db", ("one", "", "db", "")),
    ],
)
def test_the_forms_of_a_database_url(load, url, expected):
    database = load(DATABASE_URL=url)["DATABASES"]["default"]
    assert tuple(database[part] for part in ("HOST", "PORT", "NAME", "PASSWORD")) == expected


def test_several_hosts_and_a_service_connect(postgres, site, tmp_path):
    several = postgres.url().replace("@", f"@127.0.0.1:{free_port()},")
    assert site.tick(DATABASE_URL=several)["markers"]["postgres"] == "connected"
    (services := tmp_path / "services").write_text(
        f"[ours]\nhost=127.0.0.1\nport={postgres.port}\n"
        f"dbname=habitat\nuser=envhealth\npassword={PASSWORD}\n"
    )
    tick = site.tick(DATABASE_URL="postgres:///?service=ours", PGSERVICEFILE=str(services))
    assert tick["markers"]["postgres"] == "connected"


@pytest.mark.parametrize("arguments", ["--version", "version", "--help", "", "serve -h"])
def test_asking_for_the_version_or_for_help_writes_nothing(site, home, arguments):
    output = site.run(*arguments.split()).stdout
    assert output == f"{__version__}\n" if "version" in arguments else "serve" in output
    assert not home.exists()


@pytest.mark.long
def test_a_print_in_the_settings_stays_out_of_the_mcp_servers_stdout(site, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "from habitat_site.settings import *\nprint('hello', flush=True)"
    )
    result = site.run("envhealth_mcp", "--settings=noisy", f"--pythonpath={tmp_path}")
    assert (result.stdout, result.stderr) == ("", "hello\n")


def test_an_unwritable_home_gets_one_line(site, home):
    home.write_text("a file")
    assert f"Cannot write to {home}" in site.fails("envhealth_tick")
    assert home.read_text() == "a file"


def test_a_name_that_the_locale_cannot_put_on_disk_gets_one_line(site, home):
    home.mkdir()
    (home / "habitat.env").write_text(CLEAN)
    assert "UTF-8 locale" in site.fails("envhealth_tick", LC_ALL="C", PYTHONUTF8="0")


@pytest.mark.parametrize("option", ["pgbouncer=true", "schema=public"])
def test_an_option_for_another_client_is_named_in_one_line(site, option):
    line = site.fails(
        "envhealth_tick", DATABASE_URL=f"postgres://me:s3cret@127.0.0.1:1/db?{option}"
    )
    assert f"DATABASE_URL has the option '{option.partition('=')[0]}'" in line


def test_disks_and_reminders_are_read(load, settings):
    given = load(ENVHEALTH_DISKS="media=/srv/media 'old=/my disk'", ENVHEALTH_REMIND_AFTER="0")
    settings.ENVHEALTH = given["ENVHEALTH"]
    assert (conf.disks, conf.remind_after) == ({"media": "/srv/media", "old": "/my disk"}, 0)
