"""What a tick sends to other machines, on background threads: pushes and the heartbeat."""

import base64
import hashlib
import os
import tempfile
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.utils.translation import gettext as _

from envhealth import __version__
from envhealth.conf import conf
from envhealth.core import outbox
from envhealth.core.state import Problems, Push, State, worst
from envhealth.infra import push_targets, threads
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget
from envhealth.markers import wording
from envhealth.markers.builtin import HOST
from envhealth.tick.collect import Readings

HOUR = 3600


class Pusher:
    def __init__(self, readings: Readings, budget: Budget, problems: Problems) -> None:
        self._budget = budget
        self._readings = readings
        self._receipts: dict[push_targets.Target, list[tuple[Push, bool]]] = {
            t: [] for t in push_targets.targets()
        }
        self._pushes: dict[push_targets.Target, Future[None]] = {}
        self._heartbeat: dict[str, Future[None]] = {}
        self._finished = False
        self._problems = problems

    @staticmethod
    def has_work(state: State) -> bool:
        return bool(state.outbox or conf.heartbeat_url)

    def start(self, state: State, *, saved: bool, notified: bool) -> None:
        """If neither the state nor the inbox could record a push, push at most once an hour."""
        now, seconds = self._readings.now, self._budget.left
        owed = {t: due for t in self._receipts if (due := outbox.owed(state, t.digest, now))}
        if owed and (saved or notified or _first_in_an_hour(now)):
            for target, pushes in owed.items():
                send = partial(
                    self._send, target, pushes, push_targets.sender(state.markers[HOST.key])
                )
                self._pushes[target] = threads.spawn_exclusive(
                    f"push {target.digest}", send, seconds
                )
        if saved and conf.heartbeat_url:
            beat = partial(_send_heartbeat, conf.heartbeat_url, max(0.1, seconds))
            self._heartbeat["heartbeat"] = threads.spawn_exclusive("heartbeat", beat, seconds)

    def finish(self, state: State) -> State:
        for target, error in threads.failures(self._pushes, self._budget.left).items():
            self._problems[f"push {target.number}"] = target.failure(error)
        for subject, error in threads.failures(self._heartbeat, self._budget.left).items():
            self._problems[subject] = _("Cannot reach HEARTBEAT_URL: %s") % describe(error)
        self._finished = True
        receipts = {target.digest: list(sent) for target, sent in self._receipts.items()}
        return outbox.acknowledge(state, receipts, self._readings.now)

    def _send(self, target: push_targets.Target, pushes: list[Push], sender: str) -> None:
        """In order. A refusal stops the rest, unless it may be only one recipient's of several."""
        registry, refusal = self._readings.registry, None
        for message in pushes:
            if self._finished:
                return  # the next tick sends the rest
            try:
                target.send(
                    f"{sender} {wording.title(message.changes, registry)}",
                    wording.body(message.changes, registry, self._readings.now),
                    worst(change.severity for change in message.changes),
                )
            except push_targets.PartlyRefusedError as error:
                refusal = error
                self._receipts[target].append((message, False))
            else:
                self._receipts[target].append((message, True))
        if refusal:
            raise refusal


def _first_in_an_hour(now: int) -> bool:
    """Whether an hour has passed, by the time of a temporary file or else by the clock."""
    habitat = hashlib.sha256(os.fsencode(f"{os.geteuid()} {conf.home} {conf.instance}"))
    try:
        stamp = Path(tempfile.gettempdir(), f"envhealth-pushed-{habitat.hexdigest()[:16]}")
        if os.path.lexists(stamp) and abs(now - stamp.lstat().st_mtime) < HOUR:
            return False
        stamp.unlink(missing_ok=True)
        stamp.touch(mode=0o600, exist_ok=False)
        os.utime(stamp, (now, now), follow_symlinks=False)
    except OSError:
        return now % HOUR < 5 * 60
    return True


def _send_heartbeat(url: str, seconds: float) -> None:
    """The URL is a secret, so no error quotes any part of it."""
    from http.client import HTTPException
    from urllib.request import HTTPError, Request, urlopen

    parts = urlsplit(url)
    credentials, _at, host = parts.netloc.rpartition("@")
    headers = {"User-Agent": f"envhealth/{__version__}"}
    request = Request(parts._replace(netloc=host).geturl(), headers=headers)
    if credentials:
        secret = base64.b64encode(unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    try:
        urlopen(request, timeout=seconds).close()
    except HTTPError as error:
        error.close()
        raise EnvhealthError(_("it answered with status %d") % error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise EnvhealthError(getattr(reason, "strerror", "") or type(reason).__name__) from None
