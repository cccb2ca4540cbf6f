"""The site's variables: from the environment, else from HOME/habitat.env."""

import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured

from envhealth.conf import (
    DEFAULT_HOME,
    SETTINGS,
    parse_mapping,
    parse_path,
    parse_strings,
    suggestion,
)
from envhealth.core.text import decode
from envhealth.infra import files
from habitat_site import parsers

T = TypeVar("T")

FILE = "habitat.env"
NAMES = [
    *(setting.variable for setting in SETTINGS if setting.variable),
    "DATABASE_URL",
    "REDIS_URL",
    "ENVHEALTH_ALLOWED_HOSTS",
    "ENVHEALTH_DEBUG",
    "ENVHEALTH_HTTPS",
]
_LISTS = [
    setting.variable for setting in SETTINGS if setting.parse in (parse_strings, parse_mapping)
]


class Environment:
    def __init__(self) -> None:
        named = os.environ.get("FREEANIMA_HOME")
        self.home: Path = parse_path(named or DEFAULT_HOME)
        self._file = read_file(self.home / FILE)
        if not named and (moved := self.get("FREEANIMA_HOME", parse_path)):
            self.home = moved
            self._file = read_file(self.home / FILE) | self._file

    def get(self, name: str, convert: Callable[[str], T]) -> T | None:
        """None if the variable is unset or empty."""
        value = os.environ.get(name, self._file.get(name, "")).strip()
        try:
            return convert(value) if value else None
        except ValueError as error:
            where = "" if name in os.environ else f" in {self.home / FILE}"
            raise ImproperlyConfigured(f"{name}{where} {error}.") from None

    def app_settings(self) -> dict[str, Any]:
        """The ENVHEALTH dict. An unset variable gives None, which means the default."""
        values = {
            setting.key: self.get(setting.variable, partial(parsers.setting_value, setting))
            for setting in SETTINGS
            if setting.variable
        }
        return values | {"HOME": self.home}


def read_file(file: Path) -> dict[str, str]:
    """Errors name a line and never quote it, since it may hold a password."""
    try:
        data = files.read(file)
        return {} if data is None else _parse(decode(data))
    except OSError as error:
        if not os.path.lexists(file):  # HOME cannot be entered, which the tick reports
            return {}
        raise ImproperlyConfigured(f"Cannot read {file}: {error.strerror}.") from None
    except ValueError as error:
        raise ImproperlyConfigured(f"Cannot read {file}: {error}.") from None


def _parse(text: str) -> dict[str, str]:
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}
    for entry in parse_stream(io.StringIO(text, newline=None)):
        source = entry.original.string
        line = entry.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        name, value = entry.key or "", entry.value or ""
        malformed = name and (entry.value is None or not (name.isascii() and name.isidentifier()))
        if entry.error or malformed or "\0" in value:
            raise ValueError(f"line {line} is not of the form NAME=value")
        if value.startswith(("“", "‘", "„")):
            raise ValueError(f"line {line} has typographic quotes; use plain ones")
        if name in NAMES:
            if "\n" in value.strip() and name not in _LISTS:
                raise ValueError(f"line {line} opens a quote that it does not close")
            values[name] = value
        elif name.upper().startswith("ENVHEALTH_") or (name and suggestion(name, NAMES, 0.88)):
            raise ValueError(f"line {line} sets the unknown {name}{suggestion(name, NAMES)}")
    return values
