"""The `ENVHEALTH` setting: every key, its default and its rules. Keys are read when used."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from envhealth import __version__

T = TypeVar("T")

DEFAULT_HOME = "~/.anima"
DEFAULT_TIME_ZONE = "Asia/Shanghai"
DEFAULT_TIMEOUT = 3


class SettingError(ImproperlyConfigured):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f'ENVHEALTH["{key}"] {problem}.')
        self.key = key
        self.problem = problem


def parse_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError(f"must be a path, not {value!r}")
    return Path(os.path.abspath(os.path.expanduser(value)))  # noqa: PTH100, PTH111


def parse_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"must be a time zone such as Asia/Shanghai, not {value!r}") from None


def parse_language(value: object) -> str:
    language = str(value).lower().replace("_", "-")
    if language in ("zh", "zh-hans", "zh-cn"):
        return "zh-hans"
    if language.partition("-")[0] == "en":
        return "en"
    raise ValueError(f"must be en or zh-hans, not {value!r}")


def parse_timeout(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 60:
        raise ValueError(f"must be a number of seconds above 0 and at most 60, not {value!r}")
    return value


def parse_instance(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.-]*", value) or len(value) > 50:
        raise ValueError(f"must be at most 50 letters, digits, _ . or -, not {value!r}")
    return value


def parse_version(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 200:
        raise ValueError("must be text of 1 to 200 characters")
    return value


def parse_token(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]*", value):
        raise ValueError("must be ASCII text without spaces")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be True or False, not {value!r}")
    return value


def _database(value: object) -> str:
    if not isinstance(value, str) or value not in settings.DATABASES:
        raise ValueError(f"must be an alias in DATABASES, not {value!r}")
    return value


def _cache(value: object) -> str | None:
    if value is not None and value not in _redis_aliases():
        raise ValueError(f"must be the alias of a django-redis cache in CACHES, not {value!r}")
    return None if value is None else str(value)


def _redis_aliases() -> list[str]:
    # Other backends are imported only if they may be a host's subclass.
    return [
        alias
        for alias, cache in settings.CACHES.items()
        if (backend := cache.get("BACKEND", "django.")).startswith("django_redis.")
        or (not backend.startswith("django.") and _subclasses_django_redis(backend))
    ]


def _subclasses_django_redis(backend: str) -> bool:
    try:
        bases = import_string(backend).__mro__
    except ImportError:
        return False
    return any(base.__module__ == "django_redis.cache" for base in bases)


def _list(value: object) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list, not {type(value).__name__}")
    return list(value)


def _strings(value: object) -> list[str]:
    if not all(isinstance(item, str) and item for item in _list(value)):
        raise ValueError("must be a list of strings")
    return _list(value)


def _dotted_path(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError(f"must be a dotted path, not {type(value).__name__}")
    return value


def _given() -> Mapping[str, object]:
    given = getattr(settings, "ENVHEALTH", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(f"ENVHEALTH must be a dict, not {type(given).__name__}.")
    return given


class _Setting(Generic[T]):
    def __init__(self, parse: Callable[[object], T], default: Callable[[], object]) -> None:
        self.parse = parse
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = name.upper()

    def __get__(self, instance: object, owner: type) -> T:
        given = _given()
        value = given.get(self.key)
        # None asks for the default, except that CACHE=None turns Redis off.
        if value is None and not (self.key == "CACHE" and self.key in given):
            value = self.default()
        try:
            return self.parse(value)
        except ValueError as error:
            raise SettingError(self.key, str(error)) from None


class Conf:
    home = _Setting(parse_path, lambda: os.environ.get("FREEANIMA_HOME") or DEFAULT_HOME)
    dev = _Setting(_flag, lambda: os.environ.get("FREEANIMA_DEV_HABITAT") == "1")
    cache = _Setting(_cache, lambda: next(iter(_redis_aliases()), None))
    database = _Setting(_database, lambda: "default")
    version = _Setting(parse_version, lambda: __version__)
    time_zone = _Setting(parse_zone, lambda: DEFAULT_TIME_ZONE)
    language = _Setting(
        parse_language, lambda: "zh" if settings.LANGUAGE_CODE.lower().startswith("zh") else "en"
    )
    instance = _Setting(parse_instance, str)
    pidfile = _Setting(lambda value: parse_path(value) if value != "" else None, str)
    timeout = _Setting(parse_timeout, lambda: DEFAULT_TIMEOUT)
    notify_urls = _Setting(_strings, list)
    api_token = _Setting(parse_token, str)
    markers = _Setting(_strings, list)
    sections = _Setting(_list, list)
    activity_source = _Setting(_dotted_path, lambda: None)

    def errors(self) -> list[ImproperlyConfigured]:
        """What is wrong with the settings, as far as shows without importing a host's code."""
        try:
            errors: list[ImproperlyConfigured] = [
                SettingError(key, f"is not a setting{suggestion(str(key), KEYS)}")
                for key in _given()
                if key not in KEYS
            ]
        except ImproperlyConfigured as error:
            return [error]
        for key in KEYS:
            try:
                getattr(self, key.lower())
            except SettingError as error:
                errors.append(error)
        if not settings.USE_TZ:
            errors.append(ImproperlyConfigured("envhealth needs USE_TZ = True."))
        return errors


def suggestion(name: str, names: list[str], cutoff: float = 0.6) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name.upper(), names, n=1, cutoff=cutoff)
    return f"; the closest is {close[0]}" if close else ""


def load(key: str, path: str) -> Any:
    """Import the object that the setting `key` names by a dotted path."""
    try:
        return import_string(path)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
        raise SettingError(key, f"cannot import {path!r}: {cause}") from error


KEYS = [value.key for value in vars(Conf).values() if isinstance(value, _Setting)]
conf = Conf()
