"""The `ENVHEALTH` setting: every key, its default and its rules. Keys are read when used."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from envhealth import __version__
from envhealth.conf import parse

T = TypeVar("T")

DEFAULT_HOME = "~/.anima"
DEFAULT_TIME_ZONE = "Asia/Shanghai"
DEFAULT_TIMEOUT = 3


class SettingError(ImproperlyConfigured):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f'ENVHEALTH["{key}"] {problem}.')


def _given() -> Mapping[str, object]:
    given = getattr(settings, "ENVHEALTH", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(f"ENVHEALTH must be a dict, not {type(given).__name__}.")
    return given


class _Setting(Generic[T]):
    def __init__(self, convert: Callable[[object], T], default: Callable[[], object]) -> None:
        self.convert = convert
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
            return self.convert(value)
        except ValueError as error:
            raise SettingError(self.key, str(error)) from None


class Conf:
    home = _Setting(parse.path, lambda: os.environ.get("FREEANIMA_HOME") or DEFAULT_HOME)
    dev = _Setting(parse.flag, lambda: os.environ.get("FREEANIMA_DEV_HABITAT") == "1")
    cache = _Setting(parse.cache, lambda: next(iter(parse.redis_aliases()), None))
    database = _Setting(parse.database, lambda: "default")
    version = _Setting(parse.version, lambda: __version__)
    time_zone = _Setting(parse.zone, lambda: DEFAULT_TIME_ZONE)
    language = _Setting(
        parse.language, lambda: "zh" if settings.LANGUAGE_CODE.lower().startswith("zh") else "en"
    )
    instance = _Setting(parse.instance, str)
    pidfile = _Setting(lambda value: parse.path(value) if value != "" else None, str)
    timeout = _Setting(parse.timeout, lambda: DEFAULT_TIMEOUT)
    notify_urls = _Setting(parse.strings, list)
    heartbeat_url = _Setting(parse.secret_url, str)
    api_token = _Setting(parse.token, str)
    markers = _Setting(parse.strings, list)
    ignore = _Setting(parse.strings, list)
    sections = _Setting(parse.items, list)
    activity_source = _Setting(parse.dotted_path, lambda: None)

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
