"""Sending messages to NOTIFY_URLS through Apprise. The URLs are secrets, and are never shown."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext as _

from envhealth.conf import conf, sandbox
from envhealth.core.text import shorten
from envhealth.infra.errors import EnvhealthError, describe, mask_first_line, require_extra

if TYPE_CHECKING:
    from apprise import Apprise

# Apprise's type for each severity. An `info` change is a recovery, but a host's notice may not be.
_TYPES = {"notice": "info", "info": "success", "warning": "warning", "critical": "failure"}
# These services refuse a message with status 200 and an error code, which Apprise does not read.
_REFUSE_IN_THE_BODY = ("NotifyDingTalk", "NotifyFeishu", "NotifyLark", "NotifyWeComBot")
_sending = threading.local()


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
        facts = {"target": self, "cause": describe(error)}
        return _("Cannot send to %(target)s: %(cause)s") % facts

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

    def check(self) -> None:
        """Raise if pushes to this URL cannot work, or would stop working."""
        services = self._services()
        # Apprise does not say which one failed, so a retry would reach the others again.
        if sum(map(len, services)) > 1:
            raise EnvhealthError(_("its URL has several recipients; give each a URL of its own"))
        for service in services:
            # Apprise would ask Telegram who last wrote to the bot, and Telegram keeps that a day.
            if getattr(service, "detect_owner", False) and not getattr(service, "targets", []):
                raise EnvhealthError(_("its URL needs the chat's id, as in tgram://TOKEN/CHAT_ID"))

    def would_cut(self, body: str) -> bool:
        return any(0 < service.body_maxlen < len(body) for service in self._services())

    def _services(self) -> list[Any]:
        return [] if sandbox.current() else list(self.client())

    def send(self, title: str, body: str, kind: str) -> None:
        if box := sandbox.current():
            box.pushes.append(sandbox.Push(title, body, "info" if kind == "notice" else kind))
            return
        client = self.client()
        refusals: list[str] = []
        from apprise import OverflowMode

        for service in client:
            if service.overflow_mode == OverflowMode.UPSTREAM:  # it would refuse a long body
                service.overflow_mode = OverflowMode.TRUNCATE
            if type(service).__name__ in _REFUSE_IN_THE_BODY:
                _read_replies(service, refusals)
        with _muted():
            is_sent = client.notify(body, title, _TYPES[kind], body_format="text")
        if refusals:
            raise EnvhealthError(_("it refused the message: %s") % refusals[0])
        if not is_sent:
            raise EnvhealthError(_("it refused the message or could not be reached"))


def targets() -> list[Target]:
    return [Target(n, url) for n, url in enumerate(dict.fromkeys(conf.notify_urls), start=1)]


def unusable() -> list[str]:
    """The problems with the targets that can be found without sending. This imports Apprise."""
    problems = []
    for target in targets():
        try:
            target.check()
        except EnvhealthError as error:
            problems.append(target.failure(error))
    return problems


def sender(hostname: object) -> str:
    """The prefix of a message's title, which says which habitat it is from."""
    return f"[{conf.instance or hostname}]"


def _read_replies(service: Any, refusals: list[str]) -> None:
    """Make this one service add the error in each reply to `refusals`.

    Apprise has no hook for that. So the service gets a copy of its `send` that sees a `requests`
    with the hook, and a host's own use of either library is left as it is.
    """
    import requests

    def read(response: requests.Response, **options: object) -> None:
        with suppress(ValueError, AttributeError):
            reply = response.json()
            if code := reply.get("errcode") or reply.get("code"):
                said = mask_first_line(f"{code} {reply.get('errmsg') or reply.get('msg') or ''}")
                refusals.append(shorten(said, 100))

    post = partial(requests.post, hooks={"response": read})
    send = type(service).send
    names = send.__globals__ | {"requests": SimpleNamespace(**vars(requests) | {"post": post})}
    copy = FunctionType(send.__code__, names, None, send.__defaults__, send.__closure__)
    service.send = MethodType(copy, service)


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
