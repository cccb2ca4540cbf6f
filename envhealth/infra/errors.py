"""envhealth's exceptions, and `describe`, which makes any exception safe to show."""

import re
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from envhealth.conf import conf
from envhealth.core.text import one_line, shorten

MAX_EXAMINED = 2000  # characters

# The group is what comes before the secret.
_CREDENTIALS = re.compile(
    r"""
    ( :// ) (?: [^\s/:@]* : \S* | [^\s/]* ) (?=@)  # in a URL, whose password may hold a slash
    | ( (?<![\w-]) (?:-[uU]\ ?|--(?:proxy-)?user[=\ ]) ["']? [^\s:]* : ) \S+  # as curl takes it
    | ( (?<![\w-]) --(?:password|passwd|pass|token|secret|api-key) \ + ) \S+
    | ( \b (?:mysql|mariadb|sshpass) \b .*? \ -p\ ? ) \S+
    | ( (?i: password | passwd | passphrase | (?<![a-z]) (?:pwd|pass) | secret | token )
        (?: = | ["'] \ ? [:=] \ ? | \ ? [:=] \ ? (?=["']) ) )
      (?: "[^"]*" | '[^']*' | [^\s&]+? (?= \)? (?:[\s&]|$) ) )
    """,
    re.VERBOSE,
)
# How `subprocess` quotes a command that has failed. Any of its arguments may be a secret.
_COMMAND = re.compile(
    r"""Command\ ' (?: [\[(] (?:\w*Path\(|b)? ["'] )? (?: \w+= (?:"[^"]*"|'[^']*'|\S*) \ + )*
    (?P<program> [^\s"',=]* )
    (?: .* '\ (?= returned\ non-zero | timed\ out\ after | died\ with ) | (?= ',|\ ) .* )""",
    re.VERBOSE | re.DOTALL,
)
_TOKEN = re.compile(
    r"""
    (?i: (?<=bearer\ ) | (?<=basic\ ) ) (?! authentication | authorization ) [\w.+/=-]{8,}
    | (?i: \b [\w-]{0,30} (?:key|secret|token|password) ["']? \ ? [=:] \ ? ["']? ) [^\s"',]{8,}
    | \b (?:sk|pk|rk|gsk|hf|gh[pousr]|xox[a-z]|xai) [-_] [\w*-]{6,}  # well-known prefixes
    # Google's keys, Telegram's tokens and Slack's webhooks, and then UUIDs.
    | \b AIza [\w-]{30,} | [0-9]{6,12} : [\w-]{30,} | (?<=/services/) T\w+/\w+/\w+
    | \b [0-9a-f]{8} (?:-[0-9a-f]{4}){3} -[0-9a-f]{12}
    # A long word that has a run of letters mixed with digits, or a very long run of letters.
    | (?<![\w+=-]) (?=[\w+=-]{16}) [\w+=-]*?
      (?: (?=[a-zA-Z]{0,11}[0-9]) (?=[0-9]{0,11}[a-zA-Z]) [a-zA-Z0-9]{12} | [a-zA-Z0-9]{32} )
      [\w.+/=-]*
    """,
    re.VERBOSE | re.ASCII,
)


class EnvhealthError(Exception):
    """An error for a person to read: one line that names the cause and the remedy."""


class InvalidInputError(EnvhealthError, ValueError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


def describe(error: BaseException) -> str:
    """One short line about an error, with known passwords, tokens and URLs masked."""
    text = mask(str(error)[:MAX_EXAMINED]).strip().partition("\n")[0]
    if isinstance(error, OSError) and error.strerror and error.strerror in text:
        text = error.strerror
    elif not isinstance(error, EnvhealthError | ImproperlyConfigured):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return shorten(one_line(text), 400)


def summary(error: BaseException) -> str:
    """For an exception in a host's code: its type, and the first line of its message, masked."""
    try:
        message = mask_first_line(str(error))
    except Exception:  # the host's own exception must get through, whatever its __str__ does
        message = ""
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def mask(text: str) -> str:
    """Hide the secrets in the settings, credentials, and the arguments of a failed command."""
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    text = _COMMAND.sub(lambda found: found["program"].rpartition("/")[2] + " ", text)
    return _CREDENTIALS.sub(lambda found: f"{found[found.lastindex or 0]}***", text)


def mask_first_line(text: str) -> str:
    """For a message from a host's code: keep one line, and also hide what looks like a token."""
    line = next(iter(mask(text.strip()[:MAX_EXAMINED]).splitlines()), "")
    return one_line(_TOKEN.sub("***", line))


def _secrets() -> set[str]:
    found = [database.get("PASSWORD") for database in settings.DATABASES.values()]
    caches: dict[str, Any] = settings.CACHES
    for cache in caches.values():
        found += map(cache.get("OPTIONS", {}).get, ("PASSWORD", "password"))
        found += re.findall(r"://[^:/@]*:([^/]+)@", str(cache.get("LOCATION")))
    found += [conf.api_token, conf.heartbeat_url, *conf.notify_urls]
    with suppress(ImproperlyConfigured):
        found.append(settings.SECRET_KEY)
    return {secret for secret in found if secret and isinstance(secret, str)}


class RefusesWritesError(EnvhealthError):
    """A server answers but does not accept writes. It can still be read from."""


def require_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise EnvhealthError(
            f"{purpose} needs the {extra} extra: pip install 'envhealth[{extra}]'"
        ) from None
