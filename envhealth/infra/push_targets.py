"""Sending messages to NOTIFY_URLS through Apprise. The URLs are secrets, and are never shown."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError, describe, require_extra

if TYPE_CHECKING:
    from apprise import Apprise

# Apprise's type for each severity. An `info` change is a recovery, but a host's notice may not be.
_TYPES = {"notice": "info", "info": "success", "warning": "warning", "critical": "failure"}
_sending = threading.local()


class PartlyRefusedError(EnvhealthError):
    """The URL has several recipients, and Apprise does not say which of them failed."""


@dataclass(frozen=True)
class Target:
    """One of NOTIFY_URLS."""

    number: int
    url: str = field(repr=False)

    def __str__(self) -> str:
        scheme = re.match(r"[a-z0-9]{1,20}://", self.url)
        return f"push target {self.number} ({scheme[0] if scheme else ''}***)"

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.url.encode(errors="replace")).hexdigest()[:8]

    def failure(self, error: BaseException) -> str:
        return _("Cannot send to %(target)s: %(cause)s") % {
            "target": self,
            "cause": describe(error),
        }

    def client(self) -> "Apprise":
        apprise = require_extra("apprise", "push", "NOTIFY_URLS")
        for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
            logging.getLogger(name).addFilter(_is_not_sending)
        # With threads or a time limit of its own, Apprise would keep the process from exiting.
        client: Apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(async_mode=False, service_timeout=0)
        )
        with _muted():
            if not client.add(self.url):
                raise EnvhealthError(_("Apprise does not accept its URL"))
        return client

    def would_cut(self, body: str) -> bool:
        return any(0 < service.body_maxlen < len(body) for service in self.client())

    def send(self, title: str, body: str, kind: str) -> None:
        client = self.client()
        from apprise import OverflowMode

        for service in client:
            if service.overflow_mode == OverflowMode.UPSTREAM:  # it would refuse a long body
                service.overflow_mode = OverflowMode.TRUNCATE
        with _muted():
            if client.notify(body, title, _TYPES[kind], body_format="text"):
                return
        if sum(map(len, client)) > 1:
            raise PartlyRefusedError(
                _("one of its recipients, or more, did not take the message; give each its own URL")
            )
        raise EnvhealthError(_("it refused the message or could not be reached"))


def targets() -> list[Target]:
    return [Target(n, url) for n, url in enumerate(dict.fromkeys(conf.notify_urls), start=1)]


def unusable() -> list[str]:
    """The problems with the targets that can be found without sending. This imports Apprise."""
    problems = []
    for target in targets():
        try:
            target.client()
        except EnvhealthError as error:
            problems.append(target.failure(error))
    return problems


def sender(hostname: object) -> str:
    """The prefix of a message's title, which says which habitat it is from."""
    return f"[{conf.instance or hostname}]"


@contextmanager
def _muted() -> Iterator[None]:
    """Keep the libraries from logging on this thread, since their lines may quote the URL."""
    _sending.active = True
    try:
        yield
    finally:
        _sending.active = False


def _is_not_sending(record: logging.LogRecord) -> bool:
    return not getattr(_sending, "active", False)
