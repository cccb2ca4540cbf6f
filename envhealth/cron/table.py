"""Reading and writing the user's crontab. Unlike django-crontab, this checks every exit status."""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from envhealth.core.text import one_line, shorten
from envhealth.infra.errors import EnvhealthError, describe

_EMPTY = re.compile(r"no crontab for|no such file or directory", re.IGNORECASE)


def read(executable: str) -> list[str]:
    result = _call(executable, "-l")
    if result.returncode and not _EMPTY.search(os.fsdecode(result.stderr)):
        raise EnvhealthError(f"`crontab -l` failed ({cause(result)}), so nothing was changed.")
    text = os.fsdecode(result.stdout).removesuffix("\n")
    return [line + "\n" for line in text.split("\n")] if text else []


def write(executable: str, lines: list[str]) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(os.fsencode("".join(lines)))
        file.flush()
        result = _call(executable, file.name)
    if result.returncode:
        raise EnvhealthError(f"crontab refused the new table ({cause(result)}); it is as it was.")


def cause(result: "subprocess.CompletedProcess[bytes]", lines: int = 3) -> str:
    """The last lines of its stderr.

    Debian's crontab gives the reason on the line before the last.
    """
    said = result.stderr.decode(errors="replace").strip().splitlines()[-lines:]
    return shorten(one_line("; ".join(said)), 300) or f"exit status {result.returncode}"


def _call(executable: str, argument: str) -> "subprocess.CompletedProcess[bytes]":
    # django-crontab hands this setting to a shell, so it may hold arguments.
    program = [executable] if Path(executable).exists() else shlex.split(executable)
    try:
        return subprocess.run(
            [*program, argument],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"LC_ALL": "C"},
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvhealthError(
            f"Cannot run {executable} ({describe(error)}); install cron, set CRONTAB_EXECUTABLE, "
            "or use `envhealth_tick --loop`."
        ) from None
