"""The package as users get it: built, and installed away from the checkout."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.crontab import ScratchCrontab
from tests.support.docs import example, examples
from tests.support.servers import free_port
from tests.support.site import ROOT, Site, fetch, wait_for_http

pytestmark = pytest.mark.long

FIRST_PAGE = """
from django.test import Client
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.get_or_create(is_staff=True, is_superuser=True)[0])
print(client.get("/admin/").text)
"""
PROMPT_PAGE = """
from django.test import Client
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("someone"))
for path in ("/prompt/", "/admin/envhealth/baseline/"):
    print(client.get(path).text)
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package") / "source"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".venv*", ".git", ".*_cache"))
    return folder


def install(source, requirement):
    folder = source.with_name(f"venv {free_port()}")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", requirement)
    return folder / "bin"


@pytest.fixture(scope="module")
def from_wheel(source):
    run(sys.executable, "-m", "build", "--outdir", source.with_name("dist"), source)
    return install(source, next(source.with_name("dist").glob("*.whl")))


@pytest.fixture(scope="module")
def from_git(source):
    if not shutil.which("git"):
        pytest.skip("Install git: apt-get install git")
    author = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *arguments, cwd=source, env={"PATH": os.environ["PATH"]})
    return install(source, f"git+{source.as_uri()}")


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_the_installed_site_ticks_and_serves_with_templates_styles_and_chinese(
    request, home, origin
):
    site = Site(home, [request.getfixturevalue(origin) / "habitat"], cwd=home.parent)
    site.env["ENVHEALTH_LANGUAGE"] = "zh-hans"
    assert site.tick()["action"] == "baseline_init"
    with site.serving() as server:
        assert "登录" in fetch(f"{server.url}/")[1]
        for sheet in ("envhealth/admin.css", "admin/css/base.css"):
            assert fetch(f"{server.url}/static/{sheet}")[0] == 200
    pages = site.run("shell", "-v0", "-c", PROMPT_PAGE).stdout
    for text in ("长期运行的助手", "栖息地于", "当前基线"):
        assert text in pages


def test_the_stale_warnings_remedy_works_when_installed_and_extras_are_named(
    from_wheel, home, tmp_path
):
    crontab = ScratchCrontab(tmp_path / "cron")
    site = Site(home, [from_wheel / "habitat"], cwd=tmp_path)
    (packages,) = from_wheel.parent.glob("lib/*/site-packages")
    (packages / "scratch.py").write_text("from habitat_site.settings import *\n" + crontab.setting)
    site.env |= {"DJANGO_SETTINGS_MODULE": "scratch", "PATH": f"{from_wheel}:{site.env['PATH']}"}
    site.tick()
    stored = home / "env-health-baseline.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"last_tick": {"at": 0}}))

    def first_page():
        return site.run("shell", "-v0", "-c", FIRST_PAGE).stdout

    remedy = re.search(r"Ticks have stopped.*?<code>(.*?)</code>", first_page(), re.DOTALL)[1]
    site.execute(shlex.split(html.unescape(remedy)))
    crontab.run_job(site)

    assert "All is well" in first_page()
    assert site.tick()["action"] == "quiet"
    assert "pip install 'envhealth[mcp]'" in site.fails("envhealth_mcp")
    push = site.fails("envhealth_test_push", ENVHEALTH_NOTIFY_URLS="json://127.0.0.1")
    assert "pip install 'envhealth[push]'" in push


def test_the_readmes_steps_add_the_app_to_a_bare_project(from_wheel, home, tmp_path):
    crontab = ScratchCrontab(tmp_path / "cron")
    run(from_wheel / "django-admin", "startproject", "mysite", cwd=tmp_path)
    site = Site(home, [from_wheel / "python", "manage.py"], cwd=tmp_path / "mysite")
    site.env["PATH"] = f"{from_wheel}:{site.env['PATH']}"
    installed, registered = examples("README.md", "python")[:2]
    unimportable = "import sys; sys.modules['habitat_site'] = None\n"
    for name, text in [
        ("settings", installed + crontab.setting + unimportable),
        ("wsgi", registered),
    ]:
        file = Path(site.cwd, "mysite", f"{name}.py")
        file.write_text(file.read_text() + text)

    assert "baseline_init" in site.execute(["sh", "-ec", examples("README.md", "sh")[1]]).stdout
    assert "no issues" in site.run("check").stdout
    port = free_port()
    with site.started([*site.command, "runserver", str(port)]) as server:
        wait_for_http(server, port)
        crontab.run_job(site)
    assert "No habitat is registered" not in site.run("envhealth_status").stdout
    assert '"envhealth.baseline"' in site.run("dumpdata").stdout

    Path(site.cwd, "tests.py").write_text(example("docs/integration.md", "FullDiskTest"))
    before = site.run("envhealth_status", "--json").stdout
    assert "Ran 1 test" in site.run("test").stderr
    assert site.run("envhealth_status", "--json").stdout == before
