"""The `ENVHEALTH` setting: every key, its default and its validation. Keys are read when used.

A wrong value gets its default, and `Conf.errors` reports it. Only a key that locates the state
raises, because its default could be another habitat's state.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from envhealth.conf import parsers, sandbox

T = TypeVar("T")

DEFAULT_HOME = "~/.anima"
DEFAULT_TIMEOUT = 3
# The variables that a push or a heartbeat may need to get through, in upper or lower case.
NETWORK = (
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)


class SettingError(ImproperlyConfigured):
    """`name` is how the message refers to it, if not as a key of ENVHEALTH."""

    def __init__(self, key: str, problem: str, *, name: str = "") -> None:
        name = name or f'ENVHEALTH["{key}"]'
        super().__init__(f"{name} {problem}.")
        self.key = key


def _given() -> Mapping[str, object]:
    given = getattr(settings, "ENVHEALTH", None)
    given = given if isinstance(given, Mapping) else {}
    return {**given, **box.settings} if (box := sandbox.current()) else given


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
        locates_state: bool = False,
    ) -> None:
        self.parse = parse
        self.default = default
        self.variable = variable
        self.affects_tick = affects_tick
        self.locates_state = locates_state

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = name.upper()

    def __get__(self, instance: object, owner: type) -> T:
        try:
            return self.parse(self._raw())
        except parsers.WrongEntryError as error:
            return cast("T", error.usable)
        except ValueError as error:
            if self.locates_state:
                raise SettingError(self.key, str(error)) from None
            return self.parse(self.default())

    def error(self) -> SettingError | None:
        try:
            self.parse(self._raw())
        except ValueError as error:
            return SettingError(self.key, str(error))
        return None

    def _raw(self) -> object:
        given = _given()
        if self.key == "CACHE" and given.get("CACHE", "") is None:  # this turns Redis off
            return None
        value = parsers.unless_empty(given.get(self.key))
        return self.default() if value is None else value


class Conf:
    """The table of settings. The checks, the ready site and `crontab add` all read this one."""

    home = Setting(
        parsers.parse_path,
        lambda: os.environ.get("FREEANIMA_HOME") or DEFAULT_HOME,
        "FREEANIMA_HOME",
        locates_state=True,
    )
    dev = Setting(
        parsers.parse_flag,
        lambda: os.environ.get("FREEANIMA_DEV_HABITAT") == "1",
        "FREEANIMA_DEV_HABITAT",
    )
    cache = Setting(
        parsers.parse_cache, lambda: next(iter(parsers.redis_aliases()), None), locates_state=True
    )
    database = Setting(parsers.parse_database, lambda: "default", locates_state=True)
    version = Setting(parsers.parse_version, str, "ENVHEALTH_VERSION")
    time_zone = Setting(
        parsers.parse_zone, lambda: settings.TIME_ZONE or "UTC", "ENVHEALTH_TIME_ZONE"
    )
    language = Setting(parsers.parse_language, _default_language, "ENVHEALTH_LANGUAGE")
    instance = Setting(parsers.parse_instance, str, "ENVHEALTH_INSTANCE", locates_state=True)
    pidfile = Setting(parsers.parse_optional_path, str, "ENVHEALTH_PIDFILE")
    timeout = Setting(parsers.parse_timeout, lambda: DEFAULT_TIMEOUT, "ENVHEALTH_TIMEOUT")
    notify_urls = Setting(parsers.parse_strings, list, "ENVHEALTH_NOTIFY_URLS")
    remind_after = Setting(parsers.parse_hours, lambda: 24, "ENVHEALTH_REMIND_AFTER")
    heartbeat_url = Setting(parsers.parse_secret_url, str, "ENVHEALTH_HEARTBEAT_URL")
    api_token = Setting(parsers.parse_token, str, "ENVHEALTH_API_TOKEN", affects_tick=False)
    markers = Setting(parsers.parse_strings, list)
    disks = Setting(parsers.parse_mapping, dict, "ENVHEALTH_DISKS")
    jobs = Setting(parsers.parse_mapping, dict, "ENVHEALTH_JOBS")
    ignore = Setting(parsers.parse_strings, list, "ENVHEALTH_IGNORE")
    sections = Setting(parsers.parse_sections, list, affects_tick=False)
    activity_source = Setting(parsers.parse_dotted_path, lambda: None, affects_tick=False)

    @property
    def is_default_version(self) -> bool:
        """Whether VERSION is only what the ready site gives when none is set."""
        return self.version == getattr(settings, "ENVHEALTH_DEFAULT_VERSION", None)

    def errors(self) -> list[SettingError]:
        """Every error in the settings that can be found without importing a host's code."""
        unknown = [
            SettingError(str(key), f"is not a setting{suggestion(str(key), KEYS)}")
            for key in _given()
            if key not in KEYS
        ]
        wrong = [setting.error() for setting in SETTINGS if not setting.locates_state]
        # The ready site lists its wrong variables here, as it has nowhere else to put them.
        of_site = getattr(settings, "ENVHEALTH_VARIABLE_ERRORS", [])
        return [*self.fatal_errors(), *unknown, *filter(None, wrong), *of_site]

    def fatal_errors(self) -> list[SettingError]:
        """The errors that keep envhealth from finding or reading its state."""
        errors = [error for s in SETTINGS if s.locates_state and (error := s.error())]
        given = getattr(settings, "ENVHEALTH", None)
        if not isinstance(given, Mapping | None):
            problem = f"must be a dict, not {type(given).__name__}"
            errors.append(SettingError("ENVHEALTH", problem, name="ENVHEALTH"))
        if not settings.USE_TZ:
            errors.append(SettingError("USE_TZ", "must be True for envhealth", name="USE_TZ"))
        return errors


def unused_redis_aliases() -> list[str]:
    """Caches that look like Redis but are not used, although CACHE was not set to None."""
    if "CACHE" in _given() or parsers.redis_aliases():
        return []
    return [
        alias
        for alias, options in settings.CACHES.items()
        if re.search(r"(?i)redis|valkey", str(options.get("BACKEND")))
        or re.search(r"(redis|valkey)s?://", str(options.get("LOCATION")))
    ]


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
