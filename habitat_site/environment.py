"""The site's variables: from the environment, else from HOME/habitat.env."""

import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from django.core.exceptions import ImproperlyConfigured

from envhealth import __version__
from envhealth.conf import DEFAULT_HOME, KEYS, NETWORK, SETTINGS, SettingError, suggestion
from envhealth.conf.parsers import WrongEntryError, parse_mapping, parse_path, parse_strings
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
# The site does not start if one of these is wrong, because it would not find its state.
_ESSENTIAL = ["FREEANIMA_HOME", "DATABASE_URL", "REDIS_URL", "ENVHEALTH_INSTANCE"]
_LISTS = [
    setting.variable for setting in SETTINGS if setting.parse in (parse_strings, parse_mapping)
]


class Environment:
    """`errors` lists the variables that are misspelt, or that were wrong when they were read."""

    def __init__(self) -> None:
        named = os.environ.get("FREEANIMA_HOME")
        self.home: Path = parse_path(named or DEFAULT_HOME)
        self.errors: list[SettingError] = []
        self._file = read_file(self.home / FILE)
        if not named and (moved := self.get("FREEANIMA_HOME", parse_path)):
            self.home = moved
            self._file = read_file(self.home / FILE) | self._file
        for name, value in self._file.items():
            if name.upper() in NETWORK:
                os.environ.setdefault(name, value)
        for name in sorted({*self._file, *os.environ}.difference(NAMES)):
            if self._is_misspelt(name):
                self._refuse(name, f"is not a setting{suggestion(name, NAMES)}")

    def get(self, name: str, convert: Callable[[str], T]) -> T | None:
        """None if the variable is unset, empty or wrong. A wrong entry costs only itself."""
        value = os.environ.get(name, self._file.get(name, "")).strip()
        try:
            return convert(value) if value else None
        except WrongEntryError as error:
            self._refuse(name, str(error))
            return cast("T", error.usable)
        except ValueError as error:
            self._refuse(name, str(error))
            return None

    def _is_misspelt(self, name: str) -> bool:
        """Others may use our prefix in the environment, as Kubernetes does in ENVHEALTH_PORT."""
        prefix, _, key = name.upper().partition("_")
        if name in self._file:
            return prefix == "ENVHEALTH" or bool(suggestion(name, NAMES, 0.88))
        keys = [*KEYS, *(known.removeprefix("ENVHEALTH_") for known in NAMES)]
        return prefix == "ENVHEALTH" and bool(suggestion(key, keys, 0.8))

    def _refuse(self, name: str, problem: str) -> None:
        where = "" if name in os.environ else f" in {self.home / FILE}"
        error = SettingError(name, problem, name=name + where)
        if name in _ESSENTIAL or (name not in NAMES and suggestion(name, _ESSENTIAL, 0.88)):
            raise error from None
        self.errors.append(error)

    def app_settings(self) -> dict[str, Any]:
        """The ENVHEALTH dict. An unset variable gives None, which means the default."""
        values = {
            setting.key: self.get(setting.variable, partial(parsers.setting_value, setting))
            for setting in SETTINGS
            if setting.variable
        }
        return values | {"HOME": self.home, "VERSION": values["VERSION"] or __version__}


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
        if "\n" in value.strip() and name in NAMES and name not in _LISTS:
            raise ValueError(f"line {line} opens a quote that it does not close")
        if name:
            values[name] = value
    return values
