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
from envhealth.infra import masks

MAX_EXAMINED = 2000  # characters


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
    return masks.without_credentials(masks.without_arguments(text))


def mask_first_line(text: str) -> str:
    """For a message from a host's code: keep one line, and also hide what looks like a token."""
    line = next(iter(mask(text.strip()[:MAX_EXAMINED]).splitlines()), "")
    return one_line(masks.without_tokens(line))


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
