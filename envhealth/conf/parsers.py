"""Parsing the values in ENVHEALTH. Each parser also takes what `os.environ.get` gives.

A `parse_*` function raises a ValueError whose message completes a sentence that starts with the
name of the setting.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.utils.module_loading import import_string

BUILTIN_SECTIONS = ("env-health-baseline", "user-activity-stats")
_DJANGOS_REDIS = "django.core.cache.backends.redis"


class WrongEntryError(ValueError):
    """One entry of a list or a dict is wrong. `usable` has the others."""

    def __init__(self, problem: str, usable: Any) -> None:
        super().__init__(problem)
        self.usable = usable


def unless_empty(value: object) -> object:
    """Text without the space around it, or None if nothing is left. Other values stay."""
    return value.strip() or None if isinstance(value, str) else value


def parse_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError(f"must be a path, not {value!r}")
    text = os.path.expanduser(os.fsdecode(value))  # noqa: PTH111
    return _normal_path(text if text.startswith("/") else f"{Path.cwd()}/{text}")


@lru_cache(maxsize=32)  # HOME is read several times on each chat turn
def _normal_path(absolute: str) -> Path:
    return Path(os.path.normpath(_file_name(absolute)))


def parse_optional_path(value: object) -> Path | None:
    return None if value == "" else parse_path(value)


def parse_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"must be a time zone such as Asia/Shanghai, not {value!r}") from None


def parse_language(value: object) -> str:
    code = str(value).lower().replace("_", "-")
    if code in ("zh", "zh-hans", "zh-cn"):
        return "zh-hans"
    if code.partition("-")[0] == "en":
        return "en"
    raise ValueError(f"must be en or zh-hans, not {value!r}")


def parse_timeout(value: object) -> float:
    if (seconds := as_number(value)) is None or not 0 < seconds <= 60:
        raise ValueError(f"must be a number of seconds above 0 and at most 60, not {value!r}")
    return seconds


def parse_hours(value: object) -> float:
    if (hours := as_number(value)) is None or not 0 <= hours <= 8760:
        raise ValueError(f"must be a number of hours from 0 (never) to 8760, not {value!r}")
    return hours


def as_number(value: object) -> float | None:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def parse_instance(value: object) -> str:
    if value == "":  # the usual case, which is read many times on each chat turn
        return ""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.-]*", value) or len(value) > 50:
        raise ValueError(f"must be at most 50 letters, digits, _ . or -, not {value!r}")
    return _file_name(value)


def _file_name(text: str) -> str:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise ValueError(
            "must be ASCII in this locale; use a UTF-8 locale for other text"
        ) from None
    return text


def parse_version(value: object) -> str:
    if not isinstance(value, str) or len(value) > 200:
        raise ValueError("must be text of at most 200 characters")
    return value


def parse_token(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]*", value):
        raise ValueError("must be ASCII text without spaces")
    return value


def parse_secret_url(value: object) -> str:
    if not (url := parse_token(value)):
        return ""
    try:
        parts = urlsplit(url)
        has_address = parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError("has a malformed host or port") from None
    if parts.scheme not in ("http", "https"):
        raise ValueError("must start with http:// or https://")
    if not has_address:
        raise ValueError("has a malformed host or port")
    return url


def parse_flag(value: object) -> bool:
    if (word := str(value).lower()) not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"must be true or false, not {value!r}")
    return word in ("1", "true", "yes", "on")


def parse_database(value: object) -> str:
    if not isinstance(value, str) or value not in settings.DATABASES:
        raise ValueError(f"must be an alias in DATABASES, not {value!r}")
    return value


def parse_cache(value: object) -> str | None:
    if value is None or value in redis_aliases() or value in _aliases_on(_DJANGOS_REDIS):
        return None if value is None else str(value)
    raise ValueError(
        f"must be the alias of a cache on django-redis or Django's RedisCache, not {value!r}"
    )


def redis_aliases() -> list[str]:
    """The aliases of django-redis caches. Only these are used without being named in CACHE."""
    return _aliases_on("django_redis.cache")


def _aliases_on(module: str) -> list[str]:
    return [
        alias
        for alias, options in settings.CACHES.items()
        if _comes_from(options.get("BACKEND", "django."), module)
    ]


def _comes_from(backend: str, module: str) -> bool:
    # Import a backend only if it may be a host's subclass, because importing is slow.
    if backend.startswith(("django.", "django_redis.")):
        return backend.startswith(module)
    try:
        return any(base.__module__ == module for base in import_string(backend).__mro__)
    except ImportError:
        return False


def parse_list(value: object) -> list[Any]:
    if not isinstance(value, str | list | tuple):
        raise ValueError(f"must be a list, not {type(value).__name__}")
    entries = map(unless_empty, [value] if isinstance(value, str) else value)
    return [entry for entry in entries if entry is not None]


def parse_strings(value: object) -> list[str]:
    entries = parse_list(value)
    if (usable := [entry for entry in entries if isinstance(entry, str)]) != entries:
        raise WrongEntryError("must be a list of strings", usable)
    return usable


def parse_sections(value: object) -> list[tuple[str, int, object]]:
    """The callables are imported where they are used."""
    usable: list[tuple[str, int, object]] = []
    problems = []
    for entry in parse_list(value):
        match entry:
            case [str(name), _, _] if name.partition(":")[0] in BUILTIN_SECTIONS or any(
                name == taken for taken, _, _ in usable
            ):
                problems.append(f"has the id {name!r}, which is taken")
            case [str(name), int(order), source] if 0 < len(name) <= 255 and abs(order) < 1e9:
                usable.append((name, order, source))
            case _:
                problems.append(f"needs (id, order, callable), not {entry!r}")
    if problems:
        raise WrongEntryError(problems[0], usable)
    return usable


def parse_mapping(value: object) -> dict[Any, Any]:
    """The entries are checked where they are used, so that a wrong one costs only itself."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a dict, not {type(value).__name__}")
    return {name: entry for name, entry in value.items() if unless_empty(entry) is not None}


def parse_dotted_path(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError(f"must be a dotted path, not {type(value).__name__}")
    return value
