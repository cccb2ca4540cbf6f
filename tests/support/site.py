"""The site in processes of its own, as people run it."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.servers import free_port, wait_until

ROOT = Path(__file__).parents[2]


class Site:
    def __init__(self, home, command=(sys.executable, ROOT / "manage.py"), cwd=ROOT):
        self.home = home
        self.command = list(command)
        self.cwd = cwd
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home.parent),
            "FREEANIMA_HOME": str(home),
            "LANG": "C.UTF-8",
        }

    def run(self, *arguments, status=0, **env):
        return self.execute([*self.command, *arguments], status=status, **env)

    def execute(self, command, status=0, **env):
        result = subprocess.run(
            command,
            cwd=self.cwd,
            env=self.env | env,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def fails(self, *arguments, **env):
        """The one line that the command fails with."""
        (line,) = self.run(*arguments, status=1, **env).stderr.splitlines()
        return line

    def tick(self, *arguments, **env):
        return json.loads(self.run("envhealth_tick", "--json", *arguments, **env).stdout)

    @contextmanager
    def started(self, command, **env):
        """A process in a group of its own, whose output is in `.log`."""
        log = self.home.parent / f"output-{free_port()}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=self.cwd,
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @contextmanager
    def serving(self, *arguments, **env):
        with self.started([*self.command, "serve", "127.0.0.1:0", *arguments], **env) as process:
            process.url = wait_for_output(process, r"Serving (http://\S+)/admin/")[1]
            yield process


def gunicorn(port, *options, application="habitat_site.wsgi"):
    listen = ["--no-control-socket", "-b", f"127.0.0.1:{port}"]
    # Started with -m, it cannot execute itself again on USR2.
    return [Path(sys.executable).with_name("gunicorn"), application, *listen, *options]


def wait_for_output(process, pattern):
    def seen():
        exited = process.poll() is not None
        match = re.search(pattern, process.log.read_text())
        assert match or not exited, process.log.read_text()
        return match

    return wait_until(seen)


def fetch(url, headers=None, data=None):
    """The status and the text, whatever the status is."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, data, headers or {}), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def wait_for_http(process, port):
    def answers():
        assert process.poll() is None, process.log.read_text()
        with suppress(OSError):
            return fetch(f"http://127.0.0.1:{port}/admin/login/")[0] == 200

    wait_until(answers)
