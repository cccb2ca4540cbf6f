"""How each life ended, as far as that was recorded: one small file in HOME for each life.

A line is only ever appended, with no lock, so that a signal handler can do it.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Text, Time
from envhealth.core.lives import End, Life
from envhealth.core.state import make_id
from envhealth.infra import clock, files


class _Note(Struct, frozen=True, omit_defaults=True):
    kind: Literal["stop", "crash", "exit"]
    at: Time
    text: Text = ""
    status: int = 0
    # If a worker speaks for its server: the server's processes when that worker registered.
    among: tuple[int, ...] = ()


def file_of(life: Life) -> Path:
    return _folder() / _name(life)


def note_stop(file: Path, among: tuple[int, ...] = ()) -> None:
    _append(file, _Note("stop", clock.now(), among=among))


def note_crash(file: Path, cause: str) -> None:
    _append(file, _Note("crash", clock.now(), cause))


def note_exit(file: Path, status: int, last_words: str) -> None:
    _append(file, _Note("exit", clock.now(), last_words, status))


def read(life: Life, known: End) -> End:
    """Add what was recorded to what is known."""
    end, notes = known, _notes(life)
    for note in notes:
        if note.kind == "crash":
            end = replace(end, crash=note.text, ended_at=note.at)
        elif note.kind == "exit":
            end = replace(end, status=note.status, last_words=note.text, ended_at=note.at)
        # A worker that has been replaced since, as at a reload, did not speak of its server's end.
        elif not note.among or life.newest_worker in (0, *note.among):
            end = replace(end, told_at=note.at)
    if life.stopped_on_purpose or life.exit_cause:
        told_at = end.seen_at if life.stopped_on_purpose else None
        return replace(end, told_at=told_at, crash=life.exit_cause, is_lost=False)
    return replace(end, is_lost=False) if notes else end


def keep_only(lives: Iterable[Life]) -> None:
    names = set(map(_name, lives))
    with suppress(FileNotFoundError):
        for file in _folder().iterdir():
            if file.name not in names:
                file.unlink(missing_ok=True)


def _append(file: Path, note: _Note) -> None:
    # The line break comes first, so that a line that a full disk cut short spoils only itself.
    files.append(file, b"\n" + msgspec.json.encode(note))


def _notes(life: Life) -> list[_Note]:
    """Damaged lines are skipped."""
    notes = []
    with suppress(ValueError):
        for line in (files.read(file_of(life)) or b"").splitlines():
            with suppress(ValueError, RecursionError):
                notes.append(msgspec.json.decode(line, type=_Note))
    return notes


def _name(life: Life) -> str:
    return make_id(life.identity and life.identity.pid, life.started_at)


def _folder() -> Path:
    return files.path("env-health-ends", "")
