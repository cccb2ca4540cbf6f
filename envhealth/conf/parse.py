"""A setting's value, checked. Each ValueError completes a sentence that starts with its name."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.utils.module_loading import import_string

_DJANGOS_REDIS = "django.core.cache.backends.redis"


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


def secret_url(value: object) -> str:
    if not (url := token(value)):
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


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be True or False, not {value!r}")
    return value


def database(value: object) -> str:
    if not isinstance(value, str) or value not in settings.DATABASES:
        raise ValueError(f"must be an alias in DATABASES, not {value!r}")
    return value


def cache(value: object) -> str | None:
    if value is None or value in redis_aliases() or value in _aliases_on(_DJANGOS_REDIS):
        return None if value is None else str(value)
    raise ValueError(
        f"must be the alias of a cache on django-redis or Django's RedisCache, not {value!r}"
    )


def redis_aliases() -> list[str]:
    """The django-redis caches, which alone are taken unasked."""
    return _aliases_on("django_redis.cache")


def unused_redis_aliases() -> list[str]:
    """Caches that look like Redis, while envhealth uses none and was not told to use none."""
    given = getattr(settings, "ENVHEALTH", {})
    if "CACHE" in given or redis_aliases():
        return []
    return [
        alias
        for alias, options in settings.CACHES.items()
        if re.search(r"(?i)redis|valkey", str(options.get("BACKEND")))
        or re.search(r"(redis|valkey)s?://", str(options.get("LOCATION")))
    ]


def _aliases_on(module: str) -> list[str]:
    return [
        alias
        for alias, options in settings.CACHES.items()
        if _comes_from(options.get("BACKEND", "django."), module)
    ]


def _comes_from(backend: str, module: str) -> bool:
    # A backend is imported only if it may be a host's subclass.
    if backend.startswith(("django.", "django_redis.")):
        return backend.startswith(module)
    try:
        return any(base.__module__ == module for base in import_string(backend).__mro__)
    except ImportError:
        return False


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
