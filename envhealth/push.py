"""Messages to NOTIFY_URLS, through Apprise. The URLs are secrets, and are never shown."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from django.utils.translation import gettext as _

from envhealth import deadline, extras
from envhealth.conf import conf
from envhealth.core import outbox
from envhealth.core.severity import Severity, worst
from envhealth.core.state import Push, State
from envhealth.errors import EnvhealthError, describe
from envhealth.inbox import wording
from envhealth.markers.builtin import HOST
from envhealth.markers.registry import Registry

if TYPE_CHECKING:
    from apprise import Apprise

_TYPES = {"info": "success", "warning": "warning", "critical": "failure"}
_sending = threading.local()


@dataclass(frozen=True)
class Target:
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
        apprise = extras.require("apprise", "push", "NOTIFY_URLS")
        for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
            logging.getLogger(name).addFilter(_is_not_ours)
        # With threads or a time limit of its own, Apprise would keep the process from exiting.
        client: Apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(async_mode=False, service_timeout=0)
        )
        with _muted():
            if not client.add(self.url):
                raise EnvhealthError("Apprise does not accept its URL")
        return client

    def send(self, title: str, body: str, severity: Severity) -> None:
        client = self.client()
        with _muted():
            if not client.notify(body, title, _TYPES[severity], body_format="text"):
                raise EnvhealthError("it refused the message or could not be reached")


def targets() -> list[Target]:
    return [Target(n, url) for n, url in enumerate(dict.fromkeys(conf.notify_urls), start=1)]


def sender(hostname: object) -> str:
    """What a message starts with: a phone does not know which habitat is speaking."""
    return f"[{conf.instance or hostname}]"


class Delivery:
    """Sends the outbox in the background, to each target in order."""

    def __init__(self, state: State, registry: Registry, now: int, seconds: float) -> None:
        self.problems: dict[str, str] = {}
        self._registry = registry
        self._sent: dict[Target, list[Push]] = {target: [] for target in targets()}
        self._futures = {
            target: deadline.start(
                f"push {target.digest}", partial(self._send, target, state, now), seconds
            )
            for target in self._sent
            if outbox.owed(state, target.digest)
        }

    def finish(self, state: State, seconds: float) -> State:
        for target, error in deadline.failures(self._futures, seconds).items():
            self.problems[f"push {target.number}"] = target.failure(error)
        sent, self._sent = self._sent, {}
        return outbox.acknowledge(state, {t.digest: list(pushes) for t, pushes in sent.items()})

    def _send(self, target: Target, state: State, now: int) -> None:
        for push in outbox.owed(state, target.digest):
            if (sent := self._sent.get(target)) is None:
                return  # the tick has ended, and the next one sends the rest
            target.send(
                f"{sender(state.markers[HOST.key])} {wording.title(push.changes, self._registry)}",
                wording.body(push.changes, self._registry, now),
                worst(change.severity for change in push.changes),
            )
            sent.append(push)


@contextmanager
def _muted() -> Iterator[None]:
    """Keep the libraries from logging on this thread, since their lines may quote the URL."""
    _sending.active = True
    try:
        yield
    finally:
        _sending.active = False


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not getattr(_sending, "active", False)
