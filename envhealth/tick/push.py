"""Sending a tick's pushes, on one background thread for each target."""

import hashlib
import os
import tempfile
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from envhealth.conf import conf
from envhealth.core import pushes
from envhealth.core.incidents import LONGEST_PAUSE
from envhealth.core.inputs import TickInput
from envhealth.core.pushes import Line
from envhealth.core.state import Problems, State, worst
from envhealth.infra import push_targets, threads
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.push_targets import Target
from envhealth.infra.threads import Budget
from envhealth.markers.machine import HOST
from envhealth.models import PushRequest
from envhealth.tick.database import TickDatabase
from envhealth.words import amounts
from envhealth.words.notices import Writer

HOUR = 3600
MAX_NOTICES = 200  # of the host's, for each target at each tick


@dataclass
class Pusher:
    """`start` works out what each target is owed and begins to send. `finish` stores the result."""

    inputs: TickInput
    database: TickDatabase
    budget: Budget
    problems: Problems
    recoveries_only: bool
    _targets: list[Target] = field(default_factory=push_targets.targets)
    _waiting: dict[str, int] = field(default_factory=dict)
    _running: dict["Delivery", Future[None]] = field(default_factory=dict)

    def has_work(self, state: State) -> bool:
        return any(self._due(state, target) for target in self._targets)

    def start(self, state: State, *, saved: bool) -> None:
        """If no store could remember a push, push at most once an hour."""
        if not self._targets:
            return
        now = self.inputs.now
        if not (saved or (self.has_work(state) and _first_in_an_hour(now))):
            return
        self._waiting = self.database.waiting_requests()
        sender = push_targets.sender(state.markers[HOST.key])
        writer = Writer(self.inputs.markers, state.markers, now)
        for target in self._targets:
            owed = dict(islice(self._owed(state, target).items(), MAX_NOTICES))
            rows = self.database.load_requests(owed.values())
            notices = {id_: rows[key] for id_, key in owed.items() if key in rows}
            if (lines := self._due(state, target)) or notices:
                delivery = Delivery(target, sender, writer, now)
                run, name = partial(delivery.run, lines, notices), f"push {target.digest}"
                self._running[delivery] = threads.spawn_exclusive(name, run, self.budget.left)

    def finish(self, state: State) -> State:
        failures = threads.failures(self._running, self.budget.for_sending)
        for delivery in self._running:
            delivery.is_cancelled = True
            target = delivery.target
            if delivery in failures:
                self.problems[f"push {target.number}"] = target.failure(failures[delivery])
            sent = list(delivery.lines), list(delivery.notices)
            state = pushes.acknowledge(state, target.digest, *sent, self.inputs.now)
        if self._waiting:
            owed = {id_ for target in self._targets for id_ in self._owed(state, target)}
            sent_to_all = [key for id_, key in self._waiting.items() if id_ not in owed]
            self.database.delete_requests(sent_to_all)
        return state

    def _owed(self, state: State, target: Target) -> dict[str, int]:
        sent = state.pushes.targets[target.digest].sent
        return {id_: key for id_, key in self._waiting.items() if id_ not in sent}

    def _due(self, state: State, target: Target) -> list[Line]:
        lines = pushes.due(state, target.digest, self.inputs)
        return [line for line in lines if not self.recoveries_only or line.receipt.level == "ok"]


class Delivery:
    """One tick's messages to one target. A refused message does not hold up the others."""

    def __init__(self, target: Target, sender: str, writer: Writer, now: int) -> None:
        self.target = target
        self.lines: list[Line] = []  # those that were sent
        self.notices: list[str] = []  # the ids of those that were sent
        self.is_cancelled = False  # the tick has stopped waiting, and the next one sends the rest
        self._sender = sender
        self._writer = writer
        self._now = now
        self._refusal: EnvhealthError | None = None

    def run(self, lines: list[Line], notices: dict[str, PushRequest]) -> None:
        # The lines go in one message if they fit. If that is refused, one line may be the reason.
        fits = len(lines) > 1 and not self.target.would_cut(self._writer.push(lines)[1])
        if not (fits and self._send_lines(lines)):
            for line in lines:
                self._send_lines([line])
        for id_, request in notices.items():
            if self._send_notice(request):
                self.notices.append(id_)
        if self._refusal:
            raise self._refusal

    def _send_lines(self, lines: list[Line]) -> bool:
        if is_sent := self._send(*self._writer.push(lines), worst(n.step.severity for n in lines)):
            self.lines += lines
        return is_sent

    def _send_notice(self, request: PushRequest) -> bool:
        kind = "notice" if request.severity == "info" else request.severity
        body = request.body or request.title
        if self._now - request.created_at.timestamp() > LONGEST_PAUSE:  # it is no longer news
            body = f"{amounts.moment(request.created_at)}\n{body}"
        return self._send(request.title, body, kind)

    def _send(self, title: str, body: str, kind: str) -> bool:
        if self.is_cancelled:
            return False
        try:
            self.target.send(f"{self._sender} {title}", body, kind)
        except EnvhealthError as error:
            self._refusal = error
            return False
        return True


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
