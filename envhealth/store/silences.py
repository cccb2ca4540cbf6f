"""Starting and ending silences. They are kept in Redis and HOME, and need no database."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.silences import MAX_ACTIVE, MAX_SILENCE, Silence, SilenceLog
from envhealth.core.text import one_line, quoted
from envhealth.infra import clock, files, redis, validate
from envhealth.infra.errors import EnvhealthError, InvalidInputError, describe
from envhealth.infra.threads import Budget
from envhealth.infra.tick_db import TickConnection
from envhealth.markers.calls import outcomes
from envhealth.markers.calls.markers import CALL
from envhealth.markers.registry import Registry
from envhealth.store import baseline
from envhealth.store.baseline import SILENCE_FILE, SILENCE_KEY, Copies
from envhealth.words import states

MAX_REASON = 200
REPEATED_WITHIN = 10  # seconds

logger = logging.getLogger("envhealth")

_MINUTES = {
    "d(ays?)?|天": 1440,
    "h(ours?|rs?)?|小时": 60,
    "m(in(ute)?s?)?|分钟?": 1,
    "s(ec(ond)?s?)?|秒": 1 / 60,
}


@dataclass(frozen=True)
class StartedSilence:
    """As a `with` block, it ends this silence on exit."""

    silence: Silence

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        end_one(self.silence.serial)

    def __str__(self) -> str:
        return states.silence(self.silence, Registry())


def silence(minutes: float, keys: Iterable[str] | None = None, reason: str = "") -> StartedSilence:
    """Hold the changes of these markers, or of all. Other silences stay as they are."""
    wanted = _checked(minutes, keys, reason)
    with _editing() as copies:
        return _start(copies, wanted)


def silence_once(minutes: float, keys: Iterable[str] | None, reason: str) -> StartedSilence:
    """For a form, which may be sent twice. If the same silence has just begun, return that one."""
    wanted = _checked(minutes, keys, reason)
    with _editing() as copies:
        for active in copies.silences.active(clock.now()):
            is_alike = active.keys == wanted.keys and active.reason == wanted.reason
            if is_alike and abs(wanted.until - active.until) <= REPEATED_WITHIN:
                return StartedSilence(active)
        return _start(copies, wanted)


def end_silence() -> bool:
    """End all silences, and return whether there were any. The next tick reports what they held."""
    with _editing() as copies:
        _store(copies, SilenceLog(ended_up_to=_next_serial(copies.silences)))
    return bool(copies.silences.active(clock.now()))


def end_one(serial: int) -> bool:
    """End that silence. Return False if it has ended already."""
    with _editing() as copies:
        found = next((s for s in copies.silences.active(clock.now()) if s.serial == serial), None)
        if found:
            _store(copies, SilenceLog((replace(found, until=0),)))
    return found is not None


def _checked(minutes: float, keys: Iterable[str] | None, reason: str) -> Silence:
    """The silence that these arguments ask for. `_start` gives it a serial."""
    if isinstance(minutes, bool) or not isinstance(minutes, int | float):
        raise InvalidInputError("minutes", f"must be a number, not {type(minutes).__name__}.")
    if not 0 < minutes * 60 <= MAX_SILENCE:
        raise InvalidInputError("minutes", f"must be above 0 and at most 7 days, not {minutes}.")
    reason = one_line(validate.text("reason", reason, MAX_REASON, required=False))
    until = clock.now() + math.ceil(minutes * 60)
    return Silence(0, until, None if keys is None else _checked_keys(keys), reason)


def _start(copies: Copies, wanted: Silence) -> StartedSilence:
    if len(copies.silences.active(clock.now())) >= MAX_ACTIVE:
        raise EnvhealthError(_("There are %d silences already; end some first.") % MAX_ACTIVE)
    new = replace(wanted, serial=_next_serial(copies.silences))
    _store(copies, SilenceLog((new,)))
    return StartedSilence(new)


def _checked_keys(keys: Iterable[str]) -> tuple[str, ...]:
    registry = Registry()
    listed = validate.one_or_more("keys", keys)
    if not listed:
        raise InvalidInputError("keys", "must name a marker; leave it out to silence all.")
    for key in listed:
        if not (isinstance(key, str) and registry.knows(key)):
            tracked = []
            with suppress(OSError):
                tracked = [name + CALL for name in outcomes.names()]
            raise InvalidInputError("keys", f"has {registry.describe_unknown(key, tracked)}.")
    return tuple(dict.fromkeys(listed))


@contextmanager
def _editing() -> Iterator[Copies]:
    """Read the log under a lock, so that two commands at once do not lose each other's silence."""
    files.claim()
    with ExitStack() as stack:
        with suppress(OSError):  # Redis may still take it, and `_store` reports HOME's fault
            stack.enter_context(files.locked(files.path(SILENCE_FILE, ".lock"), wait=True))
        copies = Copies()
        copies.read_home()
        if conf.cache is not None:
            copies.read_redis(lambda work: work(redis.client()), claim=True)
        if not copies.found:  # HOME was wiped, and no tick has run since
            with closing(TickConnection()) as connection:
                copies.read_database(partial(connection.run, budget=Budget()))
        yield copies


def _next_serial(log: SilenceLog) -> int:
    return max(time.time_ns(), log.last_serial + 1)


def _store(copies: Copies, change: SilenceLog) -> None:
    """Write to HOME and to Redis. Raise only if neither can be written."""
    log = copies.silences.merged(change)
    data = msgspec.json.encode(log.bounded(clock.now()))
    writers: dict[str, Callable[[], object]] = {
        str(conf.home): lambda: files.write(files.path(SILENCE_FILE), data)
    }
    if conf.cache is not None:
        writers["Redis"] = lambda: redis.client().set(copies.key(SILENCE_KEY), data)
    causes = []
    for place, write in writers.items():
        try:
            write()
        except Exception as error:
            causes.append(f"{place}: {describe(error)}")
    if len(causes) == len(writers):
        raise EnvhealthError(_("Cannot store the silence: %s.") % "; ".join(causes))
    _add_to_database(change)
    for cause in causes:
        logger.warning("The silence is stored in one place only: %s", cause)


def _add_to_database(change: SilenceLog) -> None:
    """A deploy may wipe HOME before any tick. If this fails, the next tick adds the change."""

    def add() -> None:
        if data := baseline.read_row():
            state = baseline.decode(data)
            state = replace(state, silences=state.silences.merged(change))
            baseline.write_row(baseline.encode(state))

    with suppress(Exception), closing(TickConnection()) as connection:
        connection.run(add, Budget())


def parse_duration(text: str) -> float:
    """The minutes in text such as `90m`, `2h`, `1h 30m` or `1.5 days`."""
    part = r"(\d{1,6}(?:\.\d{1,6})?) *([^\W\d]+) *"
    typed = text.strip().lower()
    parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
    amounts = [
        float(number) * size
        for number, unit in parts
        for names, size in _MINUTES.items()
        if re.fullmatch(names, unit)
    ]
    if len(amounts) != len(parts) or not 0 < sum(amounts) * 60 <= MAX_SILENCE:
        shown = quoted(text)
        problem = _("must be like 90m, 2h, 1h30m or 1d, and at most 7 days, not %s.") % shown
        raise InvalidInputError(_("duration"), problem)
    return sum(amounts)
