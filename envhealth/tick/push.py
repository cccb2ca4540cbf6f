"""Sending a tick's pushes, on one background thread for each target."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import pushes
from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.inputs import TickInput
from envhealth.core.marker import Marker
from envhealth.core.pushes import Line
from envhealth.core.state import Problems, Receipt, State, worst
from envhealth.infra import clock, push_targets, threads
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.push_targets import PartlyRefusedError, Target
from envhealth.infra.threads import Budget
from envhealth.markers import wording
from envhealth.markers.builtin import HOST
from envhealth.models import PushRequest
from envhealth.store import push_requests
from envhealth.tick.database import TickDatabase

Outcome = Literal["sent", "partial", "refused"]

HOUR = 3600
SHARE_OF_BUDGET = 0.9  # the rest is for writing the receipts to the database


class Pusher:
    """`start` works out what each target is owed and begins to send. `finish` stores the result."""

    def __init__(
        self,
        inputs: TickInput,
        database: TickDatabase,
        budget: Budget,
        problems: Problems,
        *,
        recoveries_only: bool,
    ) -> None:
        self._inputs = inputs
        self._database = database
        self._budget = budget
        self._problems = problems
        self._targets = push_targets.targets()
        self._recoveries_only = recoveries_only
        self._requests: list[PushRequest] = []
        self._running: dict[Delivery, Future[None]] = {}

    def has_work(self, state: State) -> bool:
        return any(self._due(state, target) for target in self._targets)

    def start(self, state: State, *, saved: bool) -> None:
        """If no store could remember a push, push at most once an hour."""
        if not self._targets:
            return
        now, can_remember = self._inputs.now, saved or self._database.keeps_receipts
        if not (can_remember or (self.has_work(state) and _first_in_an_hour(now))):
            return
        self._requests = self._database.push_requests()
        sender = push_targets.sender(state.markers[HOST.key])
        for target in self._targets:
            if (lines := self._due(state, target)) or self._requests:
                delivery = Delivery(target, sender, self._inputs.markers, now)
                send = partial(delivery.run, lines, self._requests)
                self._running[delivery] = threads.spawn_exclusive(
                    f"push {target.digest}", send, self._budget.left
                )

    def finish(self, state: State) -> State:
        failures = threads.failures(self._running, self._budget.left * SHARE_OF_BUDGET)
        for delivery in self._running:
            delivery.is_cancelled = True
            target = delivery.target
            if delivery in failures:
                self._problems[f"push {target.number}"] = target.failure(failures[delivery])
            state = pushes.acknowledge(state, target.digest, dict(delivery.receipts))
            for request, receipt in dict(delivery.request_receipts).items():
                request.receipts[target.digest] = msgspec.to_builtins(receipt)
        self._database.update_push_requests(self._requests, self._inputs.targets)
        return state

    def _due(self, state: State, target: Target) -> list[Line]:
        lines = pushes.due(state, target.digest, self._inputs)
        return [line for line in lines if not self._recoveries_only or line.receipt.level == "ok"]


class Delivery:
    """One tick's messages to one target. A refused message does not hold up the others."""

    def __init__(
        self, target: Target, sender: str, markers: Mapping[str, Marker], now: int
    ) -> None:
        self.target = target
        self.receipts: dict[str, Receipt] = {}
        self.request_receipts: dict[PushRequest, Receipt] = {}
        self.is_cancelled = False  # the tick has stopped waiting, and the next one sends the rest
        self._sender = sender
        self._markers = markers
        self._now = now
        self._refusal: EnvhealthError | None = None

    def run(self, lines: list[Line], requests: list[PushRequest]) -> None:
        # The news goes in one message if it fits. If that is refused, one line may be the reason.
        news = [line for line in lines if not line.is_repeat]
        fits = len(news) > 1 and not self.target.would_cut(self._body(news))
        is_sent = fits and self._send_lines(news)
        for line in lines:
            if line.is_repeat or not is_sent:
                self._send_lines([line])
        for request in requests:
            self._send_request(request)
        if self._refusal:
            raise self._refusal

    def _send_lines(self, lines: list[Line]) -> bool:
        title = wording.push_title(lines, self._markers)
        outcome = self._send(title, self._body(lines), worst(line.step.severity for line in lines))
        if outcome != "refused":
            self.receipts |= {line.key: _counted(line.receipt, outcome) for line in lines}
        return outcome != "refused"

    def _body(self, lines: list[Line]) -> str:
        return "\n".join(wording.push_line(n, self._markers[n.key], self._now) for n in lines)

    def _send_request(self, request: PushRequest) -> None:
        last = push_requests.receipt_of(request, self.target.digest)
        if last is not None and not pushes.is_repeat_due(last, self._now):
            return
        kind = "notice" if request.severity == "info" else request.severity
        body = request.body or request.title
        if self._now - request.created_at.timestamp() > LONGEST_PAUSE:  # it is no longer news
            body = f"{clock.stamp(request.created_at)}\n{body}"
        if (outcome := self._send(request.title, body, kind)) != "refused":
            receipt = replace(last or Receipt(), at=self._now)
            self.request_receipts[request] = _counted(receipt, outcome)

    def _send(self, title: str, body: str, kind: str) -> Outcome:
        if self.is_cancelled:
            return "refused"
        try:
            self.target.send(f"{self._sender} {title}", body, kind)
        except EnvhealthError as error:
            self._refusal = error
            return "partial" if isinstance(error, PartlyRefusedError) else "refused"
        return "sent"


def _counted(receipt: Receipt, outcome: Outcome) -> Receipt:
    return replace(receipt, partial_sends=receipt.partial_sends + 1 if outcome == "partial" else 0)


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
