"""A command does the same under `envhealth_run` as when it is started directly."""

import shlex
import sys

import psutil
import pytest

from tests.support.servers import wait_until

PYTHON = shlex.quote(sys.executable)
ALTERNATE = "sh -c 'for n in $(seq 200); do echo out $n; echo error $n >&2; done'"
AWAIT = "until [ -e go ]; do sleep 0.05; done"
SIGNALS = "grep -E '^Sig(Ign|Blk)' /proc/self/status"
BLOCKING = (
    f"{PYTHON} -c 'import os, signal as s, sys; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGUSR1]);"
    "s.signal(s.SIGCHLD, s.SIG_IGN); [s.signal(n, s.SIG_DFL) for n in (s.SIGPIPE, s.SIGXFSZ)];"
    "os.execvp(sys.argv[1], sys.argv[1:])'"
)

# Each is a line of shell, in which `$RUN` is the wrapper or nothing.
LINES = {
    "arguments": "$RUN printf '[%s]' '' 'a b' -- --help '*' \"$(printf '\\377')\"",
    "input": "seq 50000 | $RUN tee /dev/stderr 2>&1 >copy | cksum",
    "unread input": "seq 3 | { $RUN true; cat; }",
    "environment": "env 'odd.name=1' EMPTY= $RUN env | grep -v ^RUN= | sort",
    "folder, mask and limits": "umask 27; ulimit -n 99; $RUN sh -c 'umask; ulimit -n; ls'",
    "descriptors": "$RUN sh -c 'echo seven >&7; ls /proc/$$/fd' 7>seven",
    "closed descriptors": "$RUN sh -c 'echo out; echo error >&2; exit 3' <&- 2>&-",
    "ignored signals": f"trap '' HUP INT; $RUN {SIGNALS}",
    "blocked signals": f"{BLOCKING} $RUN {SIGNALS} missing",
    "status": "$RUN sh -c 'echo out; printf error >&2; exit 200'",
    "death by a signal": "exec $RUN sh -c 'kill -USR1 $$'",
    "a signal to its own group": "exec $RUN sh -c 'trap \"echo got\" HUP; kill -HUP 0; sleep 0.5'",
    "no #! line": "echo 'echo ran \"$@\"; exit 5' >job; chmod +x job; $RUN ./job a",
    "no #! line, on the PATH": "echo 'echo ran' >job; chmod +x job; PATH=$PATH:. $RUN job",
    "no such program": "$RUN no-such-program 2>/dev/null",
    "order in a file": f"$RUN {ALTERNATE} >log 2>&1",
    "order in a file opened twice": f"$RUN {ALTERNATE} >>log 2>>log",
    "order in a pipe": f"$RUN {ALTERNATE} 2>&1 | cat",
    "two files": f"$RUN {ALTERNATE} >out 2>error",
    "a reader that leaves": "$RUN yes 2>&1 | head -n 1",
    "a process left behind": f"$RUN sh -c '({AWAIT}; echo late >&2; touch done) &'; touch go",
    "one left behind in a pipe": f"($RUN sh -c '({AWAIT}; echo a) &'; touch go) 2>&1 | cat",
}


def outcome(site, folder, line, wrapper):
    """What the line has written and left, and its status, once all its processes have ended."""
    folder.mkdir()
    site.cwd = folder
    with site.started(["sh", "-c", f"exec >stdout 2>stderr; {line}"], RUN=wrapper) as shell:
        status = shell.wait(60)
        wait_until(lambda: not processes_writing_to(folder))
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    folder.rename(folder.with_name(f"done-{bool(wrapper)}"))
    return {"status": status, **files}


def processes_writing_to(folder):
    return [
        process
        for process in psutil.process_iter(["cwd", "open_files"])
        if process.info["cwd"] == str(folder)
        or any(file.path.startswith(f"{folder}/") for file in process.info["open_files"] or [])
    ]


@pytest.mark.long
@pytest.mark.parametrize("name", LINES)
def test_a_wrapped_command_does_what_a_direct_one_does(site, tmp_path, name):
    wrapper = " ".join([*map(str, site.command), "envhealth_run", "job", "--"])
    direct = outcome(site, tmp_path / "work", LINES[name], "")
    assert outcome(site, tmp_path / "work", LINES[name], wrapper) == direct
