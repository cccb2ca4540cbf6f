"""Parsing the site's variables. An error never quotes a URL, which may hold a password."""

import re
import shlex
from typing import Any
from urllib.parse import urlsplit

from envhealth.conf import (
    Setting,
    parse_flag,
    parse_hours,
    parse_mapping,
    parse_strings,
    parse_timeout,
)

_ENCODE = "percent-encode any @ : / ? # in the password"
_DJANGO_OPTIONS = {
    "assume_role",
    "isolation_level",
    "pool",
    "prepare_threshold",
    "server_side_binding",
}
# libpq accepts host:port,host:port, which Python's URL parser does not.
_SEVERAL_HOSTS = re.compile(r"(postgres(?:ql)?://(?:[^/?]*@)?)([^/?@]*,[^/?@]*)(?=[/?]|$)")


def flag(value: str) -> bool:
    if value.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"must be 1 or 0, not {value!r}")
    return value.lower() in ("1", "true", "yes", "on")


def setting_value(setting: Setting[Any], text: str) -> object:
    """Convert a variable's text to the type of its ENVHEALTH key, and validate it."""
    value: object = text
    if setting.parse is parse_flag:
        value = flag(text)
    elif setting.parse is parse_strings:
        value = text.split()
    elif setting.parse is parse_mapping:
        value = {name: path for name, _, path in (e.partition("=") for e in shlex.split(text))}
    elif setting.parse in (parse_timeout, parse_hours) and re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        value = float(text)
    setting.parse(value)
    return value


def hosts(value: str) -> list[str]:
    names = value.replace(",", " ").split()
    for name in names:
        if not re.fullmatch(r"\*|[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\]", name):
            raise ValueError("must be host names without a scheme or a port, such as example.com")
    return names


def database(url: str) -> dict[str, Any]:
    import dj_database_url

    wanted = f"must be like postgres://user:password@host:5432/name ({_ENCODE})"
    if not url.startswith(("postgres://", "postgresql://", "sqlite:///")) or "#" in url:
        raise ValueError(wanted)
    several = _SEVERAL_HOSTS.match(url)
    try:
        parsed: dict[str, Any] = dict(
            dj_database_url.parse(several[1] + url[several.end() :] if several else url)
        )
        if several:
            each = [dj_database_url.parse(f"postgres://{host}") for host in several[2].split(",")]
            parsed["HOST"] = ",".join(str(one["HOST"]) for one in each)
            parsed["PORT"] = ",".join(str(one["PORT"] or 5432) for one in each)
    except ValueError:
        raise ValueError(wanted) from None
    options = parsed.get("OPTIONS", {})
    parsed["NAME"] = str(options.pop("dbname", parsed["NAME"]))
    if not (parsed["NAME"] or options.get("service")) or "@" in parsed["NAME"]:
        raise ValueError(wanted)
    if options and url.startswith("postgres"):
        _check_options(options)
    return parsed


def _check_options(options: dict[str, Any]) -> None:
    """Hosting platforms add options for other clients, such as `pgbouncer` and `schema`."""
    from psycopg.pq import Conninfo

    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    for name in sorted(options.keys() - known - _DJANGO_OPTIONS):
        raise ValueError(f"has the option {name[:40]!r}, which psycopg does not take; remove it")


def redis(url: str) -> str:
    try:
        parts = urlsplit(url)
        over_tcp = parts.hostname and parts.port != 0 and re.fullmatch(r"/?[0-9]*", parts.path)
        usable = {"redis": over_tcp, "rediss": over_tcp, "unix": parts.path}.get(parts.scheme)
    except ValueError:
        usable = None
    if not usable or "#" in url:
        raise ValueError(f"must be like redis://:password@host:6379/0 ({_ENCODE})")
    return url
