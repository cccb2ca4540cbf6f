import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from envhealth import home


def load_or_create(folder: Path) -> str:
    """The key kept in HOME. Where none can be kept, one for this process lets the tick run."""
    file = folder / "secret-key"
    fresh = secrets.token_urlsafe(50)
    with suppress(OSError, ValueError):
        if home.read(file) is None:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder) as draft, suppress(FileExistsError):
                draft.write(fresh.encode())
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, file)  # of two first commands, one wins and both read its key
        if stored := (home.read(file) or b"").decode().strip():
            return stored
        home.write(file, fresh.encode())
    return fresh
