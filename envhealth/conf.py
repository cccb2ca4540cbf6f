"""The `ENVHEALTH` setting: every key, its default and its validation. Keys are read when used.

A `parse_*` function raises a ValueError whose message completes a sentence that starts with the
name of the setting.
"""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from envhealth import __version__

_DJANGOS_REDIS = "django.core.cache.backends.redis"


T = TypeVar("T")

DEFAULT_HOME = "~/.anima"
DEFAULT_TIME_ZONE = "Asia/Shanghai"
DEFAULT_TIMEOUT = 3

# Keys that win over ENVHEALTH. `testing.isolated` sets them, so `override_settings` cannot undo it.
forced: dict[str, object] = {}


_path = lru_cache(maxsize=32)(Path)  # HOME is read several times on each chat turn


def parse_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError(f"must be a path, not {value!r}")
    return _path(os.path.abspath(os.path.expanduser(_file_name(os.fsdecode(value)))))  # noqa: PTH100, PTH111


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
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 60:
        raise ValueError(f"must be a number of seconds above 0 and at most 60, not {value!r}")
    return value


def parse_hours(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 8760:
        raise ValueError(f"must be a number of hours from 0 (never) to 8760, not {value!r}")
    return value


def parse_instance(value: object) -> str:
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
    if not isinstance(value, str) or not 0 < len(value) <= 200:
        raise ValueError("must be text of 1 to 200 characters")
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
    if not isinstance(value, bool):
        raise ValueError(f"must be True or False, not {value!r}")
    return value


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


def unused_redis_aliases() -> list[str]:
    """Caches that look like Redis but are not used, although CACHE was not set to None."""
    if "CACHE" in _given() or redis_aliases():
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
    # Import a backend only if it may be a host's subclass, because importing is slow.
    if backend.startswith(("django.", "django_redis.")):
        return backend.startswith(module)
    try:
        return any(base.__module__ == module for base in import_string(backend).__mro__)
    except ImportError:
        return False


def parse_list(value: object) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list, not {type(value).__name__}")
    return list(value)


def parse_strings(value: object) -> list[str]:
    if not all(isinstance(item, str) and item for item in parse_list(value)):
        raise ValueError("must be a list of strings")
    return parse_list(value)


def parse_mapping(value: object) -> dict[Any, Any]:
    """The entries are checked where they are used, so that a wrong one costs only itself."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a dict, not {type(value).__name__}")
    return dict(value)


def parse_dotted_path(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError(f"must be a dotted path, not {type(value).__name__}")
    return value


class SettingError(ImproperlyConfigured):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f'ENVHEALTH["{key}"] {problem}.')


def _given() -> Mapping[str, object]:
    given = getattr(settings, "ENVHEALTH", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(f"ENVHEALTH must be a dict, not {type(given).__name__}.")
    return {**given, **forced} if forced else given


def _default_language() -> str:
    return "zh" if settings.LANGUAGE_CODE.lower().startswith("zh") else "en"


class Setting(Generic[T]):
    """One key of ENVHEALTH. Reading it from `conf` applies the default and validates the value.

    `variable` is the environment variable from which the ready site sets it. With `affects_tick`,
    `crontab add` warns if the value would differ under cron.
    """

    def __init__(
        self,
        parse: Callable[[object], T],
        default: Callable[[], object],
        variable: str | None = None,
        *,
        affects_tick: bool = True,
    ) -> None:
        self.parse = parse
        self.default = default
        self.variable = variable
        self.affects_tick = affects_tick

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = name.upper()

    def __get__(self, instance: object, owner: type) -> T:
        given = _given()
        value = given.get(self.key)
        # None means the default, except that CACHE=None turns Redis off.
        if value is None and not (self.key == "CACHE" and self.key in given):
            value = self.default()
        try:
            return self.parse(value)
        except ValueError as error:
            raise SettingError(self.key, str(error)) from None


class Conf:
    """The table of settings. The checks, the ready site and `crontab add` all read this one."""

    home = Setting(
        parse_path, lambda: os.environ.get("FREEANIMA_HOME") or DEFAULT_HOME, "FREEANIMA_HOME"
    )
    dev = Setting(
        parse_flag, lambda: os.environ.get("FREEANIMA_DEV_HABITAT") == "1", "FREEANIMA_DEV_HABITAT"
    )
    cache = Setting(parse_cache, lambda: next(iter(redis_aliases()), None))
    database = Setting(parse_database, lambda: "default")
    version = Setting(parse_version, lambda: __version__, "ENVHEALTH_VERSION")
    time_zone = Setting(parse_zone, lambda: DEFAULT_TIME_ZONE, "ENVHEALTH_TIME_ZONE")
    language = Setting(parse_language, _default_language, "ENVHEALTH_LANGUAGE")
    instance = Setting(parse_instance, str, "ENVHEALTH_INSTANCE")
    pidfile = Setting(parse_optional_path, str, "ENVHEALTH_PIDFILE")
    timeout = Setting(parse_timeout, lambda: DEFAULT_TIMEOUT, "ENVHEALTH_TIMEOUT")
    notify_urls = Setting(parse_strings, list, "ENVHEALTH_NOTIFY_URLS")
    remind_after = Setting(parse_hours, lambda: 24, "ENVHEALTH_REMIND_AFTER")
    heartbeat_url = Setting(parse_secret_url, str, "ENVHEALTH_HEARTBEAT_URL")
    api_token = Setting(parse_token, str, "ENVHEALTH_API_TOKEN", affects_tick=False)
    markers = Setting(parse_strings, list)
    disks = Setting(parse_mapping, dict, "ENVHEALTH_DISKS")
    ignore = Setting(parse_strings, list, "ENVHEALTH_IGNORE")
    sections = Setting(parse_list, list, affects_tick=False)
    activity_source = Setting(parse_dotted_path, lambda: None, affects_tick=False)

    def errors(self) -> list[ImproperlyConfigured]:
        """Every error in the settings that can be found without importing a host's code."""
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
    """Text to append to an error, naming the closest of `names`. Empty if none is close."""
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


SETTINGS = [value for value in vars(Conf).values() if isinstance(value, Setting)]
KEYS = [setting.key for setting in SETTINGS]
conf = Conf()
