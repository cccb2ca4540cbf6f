"""A setting's value, checked. Each ValueError completes a sentence that starts with its name."""

import os
import re
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.utils.module_loading import import_string


def path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError(f"must be a path, not {value!r}")
    return Path(os.path.abspath(os.path.expanduser(_file_name(os.fsdecode(value)))))  # noqa: PTH100, PTH111


def zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"must be a time zone such as Asia/Shanghai, not {value!r}") from None


def language(value: object) -> str:
    code = str(value).lower().replace("_", "-")
    if code in ("zh", "zh-hans", "zh-cn"):
        return "zh-hans"
    if code.partition("-")[0] == "en":
        return "en"
    raise ValueError(f"must be en or zh-hans, not {value!r}")


def timeout(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 60:
        raise ValueError(f"must be a number of seconds above 0 and at most 60, not {value!r}")
    return value


def instance(value: object) -> str:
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


def version(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 200:
        raise ValueError("must be text of 1 to 200 characters")
    return value


def token(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]*", value):
        raise ValueError("must be ASCII text without spaces")
    return value


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be True or False, not {value!r}")
    return value


def database(value: object) -> str:
    if not isinstance(value, str) or value not in settings.DATABASES:
        raise ValueError(f"must be an alias in DATABASES, not {value!r}")
    return value


def cache(value: object) -> str | None:
    if value is not None and value not in redis_aliases():
        raise ValueError(f"must be the alias of a django-redis cache in CACHES, not {value!r}")
    return None if value is None else str(value)


def redis_aliases() -> list[str]:
    # Other backends are imported only if they may be a host's subclass.
    return [
        alias
        for alias, options in settings.CACHES.items()
        if (backend := options.get("BACKEND", "django.")).startswith("django_redis.")
        or (not backend.startswith("django.") and _subclasses_django_redis(backend))
    ]


def _subclasses_django_redis(backend: str) -> bool:
    try:
        bases = import_string(backend).__mro__
    except ImportError:
        return False
    return any(base.__module__ == "django_redis.cache" for base in bases)


def items(value: object) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list, not {type(value).__name__}")
    return list(value)


def strings(value: object) -> list[str]:
    if not all(isinstance(item, str) and item for item in items(value)):
        raise ValueError("must be a list of strings")
    return items(value)


def dotted_path(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError(f"must be a dotted path, not {type(value).__name__}")
    return value
