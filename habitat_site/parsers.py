"""Parsing the site's variables. An error never quotes a URL, which may hold a password."""

import re
import shlex
from collections import Counter
from typing import Any
from urllib.parse import urlsplit

from envhealth.conf import Setting
from envhealth.conf.parsers import WrongEntryError, parse_mapping, parse_strings
from envhealth.core.text import quoted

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


def setting_value(setting: Setting[Any], text: str) -> object:
    """Split a variable's text as its ENVHEALTH key needs, and validate it."""
    value: object = text
    if setting.parse is parse_strings:
        value = text.split()
    elif setting.parse is parse_mapping:
        if re.search(r"[,;:] ?[A-Za-z][\w-]*=", text):
            raise ValueError("must have only spaces between its entries, as in a=/srv b=/var")
        entries = [entry.partition("=") for entry in shlex.split(text)]
        if not all(equals for _, equals, _ in entries):
            raise ValueError("must be entries of the form name=value")
        value = {name: entry for name, _, entry in entries}
        counts = Counter(name for name, _, _ in entries)
        if repeated := ", ".join(quoted(name) for name, count in counts.items() if count > 1):
            problem = f"has {repeated} more than once, and only the last counts; use a name once"
            raise WrongEntryError(problem, value)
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
