"""The outcomes of tracked calls, in one small file in HOME for each name.

A process only ever appends a line, so it needs no lock and waits for no other process.
"""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envhealth.core.tracked import Tracked
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.validate import is_name
from envhealth.markers.calls.rules import Outcome

MAX_NAMES = 20
MAX_SIZE = 32 << 10  # a file that is larger replaces its `.old` one, and starts again
NAME_LENGTH = 33  # with ".status", as long as a marker's key may be


def add(name: str, outcome: Outcome, declared: Callable[[], Collection[str]]) -> None:
    """The names that `declared` gives do not count towards the limit."""
    files.claim()
    file = _folder() / f"{name}.new"
    if not os.path.lexists(file) and len({*names(), name}.difference(declared())) > MAX_NAMES:
        raise EnvhealthError(
            f"it would be one more than the {MAX_NAMES} names allowed; "
            "`envhealth_tick --forget` forgets those that are retired"
        )
    # The line break comes first, so that a line that a full disk cut short spoils only itself.
    line = b"\n" + msgspec.json.encode(replace(outcome, id=os.urandom(6).hex()))
    if files.append(file, line) > MAX_SIZE:
        with suppress(FileNotFoundError):  # another process has just done it
            if file.stat().st_size > MAX_SIZE:
                file.replace(file.with_suffix(".old"))


def watch(name: str) -> None:
    """Make the name known to the next tick before it has an outcome, or undo an `unwatch`."""
    files.claim()
    if any(outcome.is_removed for outcome in after(name, Tracked())[-1:]):
        forget(name)
    files.create(_folder() / f"{name}.new")


def unwatch(name: str) -> None:
    """Make the next tick forget the name."""
    add(name, Outcome(clock.now(), is_removed=True), lambda: [name])


def names() -> list[str]:
    try:
        listed = [file for file in _folder().iterdir() if file.suffix in (".new", ".old")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted({file.stem for file in listed if is_name(file.stem, NAME_LENGTH)})


def after(name: str, known: Tracked) -> list[Outcome]:
    """Those that `known` does not have yet, oldest first. Damaged lines are skipped."""
    return read(name, known)[0]


def read(name: str, known: Tracked) -> tuple[list[Outcome], bool]:
    """As `after`. Also return whether the last one that `known` has is gone, and perhaps more."""
    parts = []
    for file in _files(name):
        with suppress(ValueError):
            parts.append(files.read(file) or b"")
    data = b"".join(parts)
    last = data.rfind(f'"id":"{known.read_up_to}"'.encode())
    found = []
    for line in data[max(0, last) :].split(b"\n")[1:]:
        with suppress(ValueError, RecursionError):
            found.append(msgspec.json.decode(line, type=Outcome))
    if last >= 0:
        return found, False
    # The file has moved on or was restored, so go by the time. Version 0.2's lines have no id.
    return [o for o in found if o.at > known.last_at or (o.at == known.last_at and o.id)], True


def forget(name: str) -> None:
    for file in _files(name):
        file.unlink(missing_ok=True)


def _files(name: str) -> list[Path]:
    folder = _folder()
    return [folder / f"{name}{suffix}" for suffix in (".old", ".new")]


def _folder() -> Path:
    return files.path("env-health-calls", "")
