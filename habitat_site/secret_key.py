import secrets
from contextlib import suppress
from pathlib import Path

from envhealth.infra import files

may_create = True  # `habitat --help` has to load the settings, and must write nothing


def load_or_create(folder: Path) -> str:
    """The key stored in HOME. If it cannot be stored, a temporary key still lets the tick run."""
    file = folder / "secret-key"
    fresh = secrets.token_urlsafe(50)
    if not may_create:
        return fresh
    with suppress(OSError, ValueError):
        files.create(file, fresh.encode())
        if stored := (files.read(file) or b"").decode().strip():
            return stored
        files.write(file, fresh.encode())
    return fresh
