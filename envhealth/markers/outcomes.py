"""The outcomes of tracked calls, in one small file in HOME for each name.

A process only ever appends a line, so it needs no lock and waits for no other process.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from envhealth.core.calls import LATEST, Outcome
from envhealth.infra import files
from envhealth.infra.errors import EnvhealthError

MAX_NAMES = 20
MAX_SIZE = 32 << 10  # a file that is larger replaces its `.old` one, and starts again
NAME_PATTERN = r"[A-Za-z][A-Za-z0-9_.-]{0,32}"  # with ".status", as long as a marker's key may be


def add(name: str, outcome: Outcome) -> None:
    files.claim()
    file = _folder() / f"{name}.new"
    if not os.path.lexists(file) and len({*names(), name}) > MAX_NAMES:
        raise EnvhealthError(
            f"it would be one more than the {MAX_NAMES} names allowed; "
            "`envhealth_tick --reset` forgets them all"
        )
    # The line break comes first, so that a line that a full disk cut short spoils only itself.
    if files.append(file, b"\n" + msgspec.json.encode(outcome)) > MAX_SIZE:
        with suppress(FileNotFoundError):  # another process has just done it
            if file.stat().st_size > MAX_SIZE:
                file.replace(file.with_suffix(".old"))


def exists(name: str) -> bool:
    return any(map(os.path.lexists, _files(name)))


def names() -> list[str]:
    try:
        listed = [file for file in _folder().iterdir() if file.suffix in (".new", ".old")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted({file.stem for file in listed if re.fullmatch(NAME_PATTERN, file.stem)})


def latest(name: str) -> list[Outcome]:
    """Oldest first. Damaged lines are skipped."""
    found = []
    for file in _files(name):
        with suppress(ValueError):
            for line in (files.read(file) or b"").splitlines()[-2 * LATEST :]:
                with suppress(ValueError, RecursionError):
                    found.append(msgspec.json.decode(line, type=Outcome))
    return found


def forget(name: str) -> None:
    for file in _files(name):
        file.unlink(missing_ok=True)


def _files(name: str) -> list[Path]:
    return [_folder() / f"{name}{suffix}" for suffix in (".old", ".new")]


def _folder() -> Path:
    return files.path("env-health-calls", "")
