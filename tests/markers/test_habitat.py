"""The habitat is measured, not the tick."""

import os
import sys
from datetime import datetime

import psutil
import pytest

from envhealth.api import environment_status, register_habitat, report_mcp, run_tick
from envhealth.markers.processes import system
from envhealth.markers.processes.habitat import Habitat
from tests.support.readings import steps_of
from tests.support.servers import free_port, wait_until
from tests.support.site import wait_for_http, wait_for_output

GUNICORN = "-m gunicorn habitat_site.wsgi --no-control-socket -w 2 -b 127.0.0.1:{port}"
SERVERS = {
    "serve": "manage.py serve {port}",
    "runserver": "manage.py runserver {port}",
    "gunicorn": GUNICORN,
    "gunicorn --preload": GUNICORN + " --preload",
    "uvicorn": "-m uvicorn habitat_site.asgi:application --port {port}",
    "uvicorn --workers": "-m uvicorn habitat_site.asgi:application --port {port} --workers 2",
}
SCRIPT = """
import django, subprocess, sys, time
django.setup()
from envhealth.api import register_habitat, report_mcp
if sys.argv[1] == "reports":
    report_mcp(2, 3)
register_habitat()
hog = "import time; held = b'x' * (600 << 20); print('ready', flush=True); time.sleep(120)"
subprocess.run([sys.executable, "-c", hog])
"""
HIDDEN = """
import ctypes, os, psutil, subprocess
from envhealth.markers.memory.markers import total_memory
from envhealth.markers.processes.system import tree
os.setgroups([]), os.setgid(65534), os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE: setuid hid this process from itself
child = subprocess.Popen(["sleep", "60"], cwd="/")
try:
    psutil.Process().children()
except psutil.AccessDenied:
    print("denied")
print(total_memory(tree(os.getpid()))[0] >= total_memory([child.pid])[0] + (5 << 20) > 5 << 20)
"""
CHILD = """
import django, multiprocessing, os, sys, uvicorn  # as importing mcp does

def agent():
    django.setup()
    from envhealth.api import register_habitat
    from envhealth.markers.processes.habitat import Habitat
    register_habitat()
    print(Habitat().pid() == os.getpid())

if __name__ == "__main__":
    multiprocessing.get_context(sys.argv[1]).Process(target=agent).start()
"""


def started_at(pid):
    return pytest.approx(psutil.Process(pid).create_time(), abs=1.5)


def seconds(marker):
    return datetime.fromisoformat(marker).timestamp()


def registered_pid():
    return Habitat().pid()


@pytest.fixture
def sleeper(site):
    with site.started([sys.executable, "-c", "import time; time.sleep(120)"]) as process:
        yield process


@pytest.fixture
def pidfile(tmp_path, configure):
    configure(PIDFILE=tmp_path / "agent.pid")
    return tmp_path / "agent.pid"


@pytest.mark.parametrize("server", SERVERS)
def test_the_server_is_the_habitat(sqlite, site, server):
    port = free_port()
    with site.started([sys.executable, *SERVERS[server].format(port=port).split()]) as process:
        wait_for_http(process, port)
        markers = run_tick().markers
        assert registered_pid() == process.pid
        assert seconds(markers["boot_started_at"]) == started_at(process.pid)
        assert markers["rss_band"] == "0-512MiB"
        assert run_tick().action == "quiet"
    assert run_tick().markers["boot_started_at"] == "stopped"


def test_a_scripts_memory_is_its_whole_tree_and_its_connections_die_with_it(sqlite, site):
    def facts():
        markers = run_tick().markers
        return markers["rss_band"], markers["mcp_connected"], markers["mcp_servers"]

    site.env["DJANGO_SETTINGS_MODULE"] = "habitat_site.settings"
    for mode, connected in [("reports", 2), ("silent", 0)]:
        with site.started([sys.executable, "-c", SCRIPT, mode]) as process:
            wait_for_output(process, "ready")
            assert facts() == ("512-1024MiB", connected, 3)
        assert facts() == ("0-512MiB", 0, 3)


def test_without_a_habitat_the_machines_boot_stands_in(sqlite):
    report_mcp(1, 2)
    markers = run_tick().markers
    assert seconds(markers["boot_started_at"]) == pytest.approx(psutil.boot_time(), abs=1.5)
    assert (markers["rss_band"], markers["mcp_connected"]) == ("unknown", 1)


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux moves start times with the clock")
@pytest.mark.parametrize("habitat", ["registered", "pidfile", "machine"])
def test_a_clock_step_is_no_restart(sqlite, monkeypatch, request, habitat):
    if habitat == "registered":
        register_habitat()
    elif habitat == "pidfile":
        request.getfixturevalue("pidfile").write_text(str(os.getpid()))
    first = run_tick().markers["boot_started_at"]
    stepped, before = psutil.boot_time() - 3600, psutil.Process().create_time()
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: stepped)
    assert psutil.Process().create_time() == pytest.approx(before - 3600)
    if habitat == "registered":
        register_habitat()
    assert run_tick().markers["boot_started_at"] == first


@pytest.mark.parametrize("form", ["{}", "\ufeff {} \r\n", "{}\n/var/lib/postgresql\n"])
def test_a_pid_file_names_any_process_and_a_zombie_has_stopped(sqlite, pidfile, sleeper, form):
    pidfile.write_text(form.format(sleeper.pid))
    assert seconds(run_tick().markers["boot_started_at"]) == started_at(sleeper.pid)
    sleeper.kill()
    wait_until(lambda: psutil.Process(sleeper.pid).status() == psutil.STATUS_ZOMBIE)
    run_tick()
    pidfile.unlink()
    assert run_tick().action == "quiet"
    assert [after for _, after in steps_of("boot_started_at")] == ["stopped"]


def test_a_stranger_with_the_habitats_old_pid_is_not_the_habitat(
    sqlite, pidfile, sleeper, monkeypatch
):
    pidfile.write_text(str(sleeper.pid))
    run_tick()
    monkeypatch.setattr(system, "_boot_id", lambda: "after a reboot")
    assert run_tick().markers["boot_started_at"] == "stopped"


def test_a_process_that_is_younger_than_the_pid_file_is_a_stranger(sqlite, pidfile, sleeper):
    pidfile.write_text(str(sleeper.pid))
    written = psutil.Process(sleeper.pid).create_time() - 5
    os.utime(pidfile, (written, written))
    assert run_tick().markers["boot_started_at"] == "stopped"


@pytest.mark.skipif(os.geteuid() != 0 or not psutil.LINUX, reason="Mounting /proc needs root")
def test_under_hidepid_the_processes_that_can_be_read_are_counted(site):
    hide = 'mount -t proc -o hidepid=1 proc /proc && "$@"; exit $?'
    command = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", hide, "-", sys.executable]
    result = site.execute([*command, "-c", HIDDEN], DJANGO_SETTINGS_MODULE="habitat_site.settings")
    assert result.stdout == "denied\nTrue\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_multiprocessing_child_that_has_imported_a_server_registers_itself(
    site, tmp_path, method
):
    (tmp_path / "agent.py").write_text(CHILD)
    command = [sys.executable, tmp_path / "agent.py", method]
    environment = {"DJANGO_SETTINGS_MODULE": "habitat_site.settings", "RUN_MAIN": "true"}
    assert site.execute(command, PYTHONPATH=str(site.cwd), **environment).stdout == "True\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), ("", "is empty"), ("soon", "'soon'"), ("-1", "'-1'"), ("0", "'0'")],
)
def test_a_wrong_pid_file_gets_one_line(sqlite, pidfile, caplog, content, cause):
    if content is not None:
        pidfile.write_text(content)
    assert run_tick().markers["rss_band"] == "unknown"
    (line,) = caplog.messages
    assert str(pidfile) in line
    assert cause in line
    assert environment_status()["problems"] == [line]


@pytest.mark.swallows("FileExistsError")
def test_registering_never_takes_the_habitat_down(home, caplog):
    home.write_text("a file")
    register_habitat()
    assert report_mcp(1, 1) is False
    assert len(caplog.messages) == 2


@pytest.mark.parametrize("counts", [(-1, 1), (1, "2"), (True, 1), (1, 10**7)])
def test_wrong_mcp_counts_are_refused(counts):
    with pytest.raises(ValueError, match="whole number"):
        report_mcp(*counts)
