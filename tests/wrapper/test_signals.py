"""A signal reaches the command exactly once, and the wrapper knows of a stop at once."""

import os
import pty
import random
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from envhealth.infra.wrapper.relay import SPREAD
from tests.support.servers import is_alive, wait_until
from tests.support.site import wait_for_output

NAMES = ["TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "ALRM", "ABRT", "WINCH", "RTMIN"]
NUMBERS = [int(signal.Signals[f"SIG{name}"]) for name in NAMES]
COUNTING = f"""
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {NUMBERS})
os.write(1, b"ready\\n")
while True:
    os.write(1, b"got %d\\n" % signal.sigwait({NUMBERS}))
"""
COUNTER = [sys.executable, "-S", "-c", COUNTING]
# What this starts can take a signal from its first instruction on, since they are held for it.
HOLDING = [
    sys.executable,
    "-Sc",
    f"import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, {NUMBERS});"
    "os.execv(sys.argv[1], sys.argv[1:])",
]
HELPERS = 2


def to_the_wrapper(pid, number):
    os.kill(pid, number)


def to_the_group(pid, number):
    os.killpg(pid, number)


def to_each_process(pid, number):
    """As systemd does: the main process first."""
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


WAYS = [to_the_wrapper, to_the_group, to_each_process]


def as_job(site, *command):
    return [*site.command, "envhealth_run", "job", "--", *command]


def as_habitat(site, *command):
    return [*site.command, "envhealth_run", "--habitat", "--", *command]


def received(wrapper, expected):
    """The signals that the counter has had, after the time in which one could be repeated."""

    def read():
        return [int(number) for number in re.findall(r"got (\d+)", wrapper.log.read_text())]

    wait_until(lambda: len(read()) >= expected, 20)
    time.sleep(2 * SPREAD)
    return read()


def wait_for_the_fork(wrapper):
    """Return the wrapper's children as soon as the command is among them."""
    while len(children := psutil.Process(wrapper.pid).children()) <= HELPERS:
        assert wrapper.poll() is None, wrapper.log.read_text()
    return children


@pytest.mark.parametrize("send", WAYS)
@pytest.mark.parametrize("prefix", [[], ["setsid"]], ids=["in the group", "outside it"])
def test_a_signal_arrives_once(site, send, prefix):
    with site.started(as_job(site, *prefix, *COUNTER)) as wrapper:
        wait_for_output(wrapper, "ready")
        for number in NUMBERS:
            send(wrapper.pid, number)
        assert sorted(received(wrapper, len(NUMBERS))) == sorted(NUMBERS)
        assert wrapper.poll() is None


@pytest.mark.long
@pytest.mark.parametrize("send", WAYS)
def test_200_signals_at_random_moments_under_load_each_arrive_once(site, send):
    """Four wrappers at a time start, register and tick, beside a busy loop for each core."""

    def run(seed):
        chance = random.Random(seed)
        with site.started([*HOLDING, *as_habitat(site, *COUNTER)]) as wrapper:
            wait_for_the_fork(wrapper)
            for number in chance.sample(NUMBERS, len(NUMBERS)):
                send(wrapper.pid, number)
                time.sleep(chance.choice([0.002, 0.02, 0.5]) * chance.random())
            return sorted(received(wrapper, len(NUMBERS)))

    busy = "while :; do :; done & " * os.cpu_count() + "wait"
    with site.started(["sh", "-c", busy]), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(20))) == [sorted(NUMBERS)] * 20


@pytest.mark.long
def test_one_signal_sent_in_each_way_in_turn_arrives_each_time(site):
    with site.started(as_job(site, *COUNTER)) as wrapper:
        wait_for_output(wrapper, "ready")
        for count, send in enumerate([*WAYS, *WAYS], start=1):
            send(wrapper.pid, signal.SIGTERM)
            assert received(wrapper, count) == [signal.SIGTERM] * count


@pytest.mark.long
@pytest.mark.parametrize("send", WAYS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_just_as_the_command_starts_leaves_no_process(site, send, number):
    with site.started(as_job(site, "sleep", "60")) as wrapper:
        children = wait_for_the_fork(wrapper)
        send(wrapper.pid, number)
        assert wrapper.wait(20) == -number
        wait_until(lambda: not any(map(is_alive, children)), 10)


def test_a_signal_arrives_although_the_helpers_were_killed(site):
    with site.started(as_job(site, *COUNTER)) as wrapper:
        wait_for_output(wrapper, "ready")
        for child in psutil.Process(wrapper.pid).children():
            if child.cmdline() != COUNTER:
                child.kill()
        wrapper.terminate()
        assert received(wrapper, 1) == [signal.SIGTERM]


@pytest.mark.parametrize("send", WAYS[:2])
def test_a_command_under_nohup_may_still_ask_for_sighup(site, send):
    with site.started(["nohup", *as_job(site, *COUNTER)]) as wrapper:
        wait_for_output(wrapper, "ready")
        send(wrapper.pid, signal.SIGHUP)
        assert received(wrapper, 1) == [signal.SIGHUP]


@pytest.mark.long
def test_at_a_terminal_both_ctrl_c_and_kill_arrive_once(site):
    keyboard, terminal = pty.openpty()
    attach = f'exec "$@" <>{os.ttyname(terminal)}'  # a session's leader takes what it opens
    with site.started(["sh", "-c", attach, "sh", *as_job(site, *COUNTER)]) as wrapper:
        wait_for_output(wrapper, "ready")
        os.write(keyboard, b"\x03")
        assert received(wrapper, 1) == [signal.SIGINT]
        wrapper.send_signal(signal.SIGINT)
        assert received(wrapper, 2) == [signal.SIGINT] * 2
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.long
def test_a_stop_ends_the_wrapper_although_nobody_reads_its_stderr(site):
    command = as_job(site, "sh", "-c", "head -c 200000 /dev/zero >&2; echo ready; exec sleep 60")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=site.env, **pipes) as wrapper:
        wrapper.stdout.readline()
        wrapper.terminate()
        assert wrapper.wait(20) == -signal.SIGTERM


def using_child(command, body, after=""):
    """A program that uses `Child` as `envhealth_run` does."""
    source = [
        "import os, sys, time",
        "from envhealth.infra.wrapper.child import Child",
        "os.environ['DJANGO_SETTINGS_MODULE'] = 'habitat_site.settings'",
        "def say(text): os.write(1, f'{text}\\n'.encode())",
        f"with Child(sys.argv[1:]) as child: {body}",
        after,
    ]
    return [sys.executable, "-c", "\n".join(source), *command]


@pytest.mark.parametrize("send", WAYS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_stop_is_told_while_the_command_runs_and_does_not_hold_the_signal_up(site, send, number):
    body = "child.wait(on_stop=lambda: (say('told'), time.sleep(60)))"
    with site.started(using_child(COUNTER, body)) as wrapper:
        wait_for_output(wrapper, "ready")
        send(wrapper.pid, number)
        wait_for_output(wrapper, "told")
        wait_for_output(wrapper, f"got {number:d}")


def test_a_stop_during_other_work_is_passed_on_at_once_and_told_afterwards(site, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    body = f"open('{gate}').read(); child.wait(on_stop=lambda: say('told'))"
    with site.started(using_child(COUNTER, body)) as wrapper:
        wait_for_output(wrapper, "ready")
        wrapper.terminate()
        wait_for_output(wrapper, "got 15")
        gate.write_text("")
        wait_for_output(wrapper, "told")


def test_a_reload_is_no_stop(site):
    command = ["sh", "-c", "kill -HUP $PPID; exec sleep 60"]
    result = site.execute(using_child(command, "say(child.wait(on_stop=lambda: say('told')))"))
    assert result.stdout == "-1\n"


def test_a_stop_while_the_end_is_recorded_waits_for_that_and_keeps_the_status(site):
    body = "child.wait(); os.kill(os.getpid(), 15); time.sleep(0.1); say('recorded')"
    program = using_child(["sh", "-c", "exit 3"], body, after="say('ticking')")
    assert site.execute(program, status=3).stdout == "recorded\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_after_that_simply_ends_the_wrapper(site, number):
    with site.started(using_child(["true"], "pass", "say('ticking'); time.sleep(60)")) as wrapper:
        wait_for_output(wrapper, "ticking")
        assert psutil.Process(wrapper.pid).children() == []
        wrapper.send_signal(number)
        assert wrapper.wait(20) == -number
    assert wrapper.log.read_text() == "ticking\n"


def test_an_error_of_the_wrappers_own_leaves_the_command_running(site):
    with site.started(using_child(["sh", "-c", "sleep 0.5; echo done"], "1 / 0")) as wrapper:
        wrapper.wait(20)
    assert wrapper.log.read_text().startswith("done\n")


# The sender reaches every process just after the new one has asked the first witness.
BETWEEN_THE_WITNESSES = f"""
import os, signal, psutil
from envhealth.infra.wrapper.child import Child
from envhealth.infra.wrapper.witness import Witness

wrapper, catch_up, sent = psutil.Process(), Witness.catch_up, []

def catch_up_and_send(witness):
    news = catch_up(witness)
    if os.getpid() != wrapper.pid and not sent:
        sent.extend([wrapper, *wrapper.children()])
        for process in sent:
            process.send_signal(signal.SIGUSR1)
    return news

Witness.catch_up = catch_up_and_send
with Child({COUNTER!r}) as child:
    child.wait()
"""


def test_a_signal_that_comes_while_the_command_is_being_prepared_arrives_once(site):
    command = [
        *HOLDING,
        *site.command,
        "shell",
        "-v0",
        "-c",
        f"exec({BETWEEN_THE_WITNESSES!r}, {{}})",
    ]
    with site.started(command) as wrapper:
        assert received(wrapper, 1) == [signal.SIGUSR1]
