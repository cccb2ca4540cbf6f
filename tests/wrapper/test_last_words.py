"""An error that a habitat handled long ago does not explain its end. A job's may."""

import sys

import pytest

from envhealth import api
from tests.support.servers import wait_until
from tests.support.site import wait_for_output

pytestmark = pytest.mark.long

WITH_A_SHORT_MINUTE = """
import os, django
os.environ["DJANGO_SETTINGS_MODULE"] = "habitat_site.settings"
django.setup()
from envhealth.management.commands import envhealth_run
envhealth_run.LAST_WORDS = 0.5
django.core.management.execute_from_command_line()
"""
SCRIPT = 'echo "error: handled" >&2; sleep 1; until [ -e "$0" ]; do sleep 0.05; done; kill -9 $$'


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("--habitat", "killed by SIGKILL"), ("backup", "killed by SIGKILL (error: handled)")],
)
def test_an_old_error_counts_only_for_a_job(sqlite, site, tmp_path, kind, cause):
    site.tick()
    wrapper = [sys.executable, "-c", WITH_A_SHORT_MINUTE, "envhealth_run", kind, "--"]
    with site.started([*wrapper, "sh", "-c", SCRIPT, tmp_path / "end"]) as process:
        wait_for_output(process, "handled")
        site.tick()
        (tmp_path / "end").touch()
        process.wait(30)
    wait_until(lambda: site.tick() and api.list_incidents())
    assert api.list_incidents()[0].cause == cause
