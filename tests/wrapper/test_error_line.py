"""The line that is given as the cause. Each sample is the stderr of the real program."""

import shlex
import shutil
import subprocess
import time
import traceback
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhealth.infra.errors import mask_first_line, summary
from envhealth.infra.wrapper.error_line import error_line
from envhealth.infra.wrapper.stderr import TAIL, Tail

SAMPLES = Path(__file__).with_name("samples")
REFUSED = 'connection to server at "127.0.0.1", port 1 failed: Connection refused'
OUT_OF_BOUNDS = "index out of bounds: the len is 0 but the index is 1"
CAUSES = {
    "bash-killed": "k.sh: line 1: 7129 Killed sh",
    "curl-certificate": "curl: (60) SSL certificate problem: self-signed certificate",
    "curl-connect": "curl: (7) Failed to connect to 127.0.0.1 port 1 after 0 ms: "
    "Couldn't connect to server",
    "git-lock": "fatal: Unable to create '/srv/app/one/.git/index.lock': File exists.",
    "git-push": "error: failed to push some refs to '../origin.git'",
    "git-remote": "fatal: Could not read from remote repository.",
    "go-nil": "panic: runtime error: invalid memory address or nil pointer dereference",
    "go-panic": "panic: the queue is closed",
    "node-command": "Error: Command failed: false",
    "node-heap": "FATAL ERROR: Reached heap limit Allocation failed - "
    "JavaScript heap out of memory",
    "node-port": "Error: listen EADDRINUSE: address already in use 127.0.0.1:38472",
    "node-spawn": "<ref *1> Error: spawnSync no-such-program ENOENT",
    "node-type": "TypeError: Cannot read properties of undefined (reading 'steps')",
    "pg_dump-connect": f"pg_dump: error: {REFUSED}",
    "pg_dump-option": 'pg_dump: error: invalid output format "q" specified',
    "python-chained": "NoPlan: the agent has nothing to do",
    "python-group": "ValueError: the queue is closed",
    "python-psycopg": f"psycopg.OperationalError: connection failed: {REFUSED}",
    "python-syntax": "SyntaxError: invalid syntax",
    "rsync-connect": "rsync: [Receiver] failed to connect to 127.0.0.1 (127.0.0.1): "
    "Connection refused (111)",
    "rsync-missing": 'rsync: [sender] link_stat "/srv/app/photos" failed: '
    "No such file or directory (2)",
    "rust-backtrace": OUT_OF_BOUNDS,
    "rust-panic": OUT_OF_BOUNDS,
    "uvicorn-port": "ERROR: [Errno 98] error while attempting to bind on address "
    "('127.0.0.1', 38471): address already in use",
    "uvicorn-startup": "RuntimeError: the model file is missing",
}


def cause(text):
    return mask_first_line(error_line(text))


def sample(name):
    return (SAMPLES / f"{name}.txt").read_bytes().decode()


@pytest.mark.parametrize("name", sorted(file.stem for file in SAMPLES.iterdir()))
@pytest.mark.parametrize("before", ["", sample("python-chained")], ids=["alone", "after another"])
def test_the_cause_of_a_real_failure(name, before):
    assert cause(before + sample(name)) == CAUSES[name]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["copying", "the tape is full", ""], "the tape is full"),
        (["error: first", "error: second"], "error: second"),
        (["error: no disk", "Cleaning up", "Backup failed"], "error: no disk"),
        (["error: no disk", "WARNING: cleaning up failed: busy"], "error: no disk"),
        (["error: no disk", "+ echo error: done"], "error: no disk"),
        (["error: no disk", "make: *** [Makefile:2: all] Error 1"], "error: no disk"),
        (["error: handled", "working", "ERROR no disk, exiting"], "ERROR no disk, exiting"),
        (["DataError: too long", "(Background on this error at: a.html)"], "DataError: too long"),
        (["Error: no disk", "12: 0x1f ThrowError(int) [node]"], "Error: no disk"),
        (["\x1b[31merror\x1b[0m: no disk", "bye"], "error: no disk"),
        (['{"error": null}', "the tape is full"], "the tape is full"),
        ([], ""),
        (["rsync: failed to set times", *["copied"] * 10, "Quota exceeded"], "Quota exceeded"),
        (["KeyError: 'plan'", "ERROR:asyncio:Unclosed client session"], "KeyError: 'plan'"),
        (
            ["npm error Missing script: x", "npm error", "npm error A complete log is in: a"],
            "npm error Missing script: x",
        ),
        (["> app@1.0.0 start", "> node x.js --key hunter2"], "> node"),
        (["$ KEY=hunter2 node x.js"], "$ KEY"),
        (["npm error command sh -c frob hunter2"], "npm error command sh"),
    ],
)
def test_the_line_that_states_the_error(lines, expected):
    assert cause("\n".join(lines)) == expected


def test_a_line_whose_start_was_dropped_is_not_given():
    tail = Tail()
    for data in (b"+ frob ", b"x" * TAIL, b"x" * TAIL, b" error: hunter2\n", b"bye\n"):
        tail.add(data)
    assert cause(tail.text()) == "bye"


def test_a_line_that_was_begun_long_ago_is_given_whole(clock):
    tail = Tail()
    tail.add(b"error: old\n+ frob ")
    clock.tick(100)
    since = time.monotonic()
    tail.add(b"hunter2\n")
    assert cause(tail.text(since)) == "+ frob"


SECRET = "zq7vk"  # too short to look like a token
AWKWARD = [*" '\"\\=:$(),[]-#é", "a", "error: ", "Command '", "' died with ", "x" * 2100]


def commands(*more):
    text = st.lists(st.sampled_from([*AWKWARD, *more]), max_size=5).map("".join)
    words = st.lists(text, max_size=3)
    return st.builds(
        lambda before, left, right, after: ["frob", *before, left + SECRET + right, *after],
        words,
        text,
        text,
        words,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has `frob`, which fails without a word."""
    folder = tmp_path_factory.mktemp("programs")
    (folder / "frob").symlink_to(shutil.which("false"))
    return folder


@settings(max_examples=100)
@given(st.one_of(st.tuples(st.just("sh"), commands()), st.tuples(st.just("bash"), commands("\n"))))
def test_no_argument_that_a_shell_echoes_is_in_a_cause(folder, case):
    shell, command = case
    result = subprocess.run(
        [shutil.which(shell), "-exc", '"$@"', shell, *command],
        capture_output=True,
        text=True,
        env={"PATH": str(folder), "LANG": "C.UTF-8"},
    )
    assert SECRET in result.stderr
    assert cause(result.stderr) == "+ frob"


def as_python_3_15_says(command):
    """A wrapped command may run on another Python than envhealth does."""
    return f"subprocess.CalledProcessError: Command {command!r} returned non-zero exit status 1."


@settings(max_examples=150)
@given(commands("\n"), st.sampled_from([list, tuple, shlex.join]), st.sampled_from([1, -9, None]))
def test_no_argument_that_python_quotes_is_in_a_cause(command, form, status):
    error = subprocess.TimeoutExpired(form(command), 5)
    if status:
        error = subprocess.CalledProcessError(status, form(command))
    result = subprocess.CompletedProcess(form(command), 1)
    printed = ["".join(traceback.format_exception(error)), repr(error), repr(result)]
    printed.append(as_python_3_15_says(form(command)))
    for said in (summary(error), *map(cause, printed)):
        assert "frob" in said
        assert SECRET not in said


@pytest.mark.parametrize(
    "command",
    [
        [Path("/bin/frob"), SECRET],
        [b"frob", SECRET.encode()],
        f"frob {SECRET}".encode(),
        f"frob '{SECRET}'".encode(),
        Path(f"/{SECRET}/frob"),
    ],
)
def test_a_command_may_be_made_of_paths_or_bytes(command):
    said = "subprocess.CalledProcessError: frob returned non-zero exit status 1."
    assert cause(as_python_3_15_says(command)) == said


@pytest.mark.parametrize(
    "value", [f"'a {SECRET}'", f'"a {SECRET}"', rf"a\ {SECRET}", rf'"a\"b {SECRET}"']
)
@pytest.mark.parametrize("argument", ["", "'a'", '"a"'])
def test_no_variable_that_python_quotes_is_in_a_cause(value, argument):
    command = f"KEY={value} frob {argument}"
    error = subprocess.CalledProcessError(1, command)
    for printed in (str(error), repr(error), as_python_3_15_says(command)):
        assert SECRET not in cause(printed)


@pytest.mark.parametrize(
    "line", ['Command "frob all" is not defined', "Command [frob] failed", "Command (frob) failed"]
)
def test_prose_about_a_command_is_kept(line):
    assert cause(line) == line


@settings(max_examples=100)
@given(commands())
def test_no_argument_that_node_quotes_is_in_a_cause(command):
    text = sample("node-command").replace("false -a hunter2", " ".join(command))
    assert cause(text) == "Error: Command failed: frob"
