"""Starting and ending a silence. It is kept in Redis and HOME, so it needs no database."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import msgspec
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.inputs import MAX_SILENCE, Silence
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, files, redis, validate
from envhealth.infra.errors import EnvhealthError, InvalidInputError, describe
from envhealth.markers.registry import Registry
from envhealth.store.baseline import SILENCE_FILE, SILENCE_KEY, Copies

MAX_REASON = 200

logger = logging.getLogger("envhealth")

_MINUTES = {
    "d(ays?)?|天": 1440,
    "h(ours?|rs?)?|小时": 60,
    "m(in(ute)?s?)?|分钟?": 1,
    "s(ec(ond)?s?)?|秒": 1 / 60,
}


@dataclass(frozen=True)
class StartedSilence:
    """As a `with` block, it ends the silence on exit, unless another has replaced it."""

    silence: Silence

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        if _read().latest_silence == self.silence:
            end_silence()


def silence(minutes: float, keys: Iterable[str] | None = None, reason: str = "") -> StartedSilence:
    """Hold the changes of these markers, or of all. This replaces any earlier silence."""
    if isinstance(minutes, bool) or not isinstance(minutes, int | float):
        raise InvalidInputError("minutes", f"must be a number, not {type(minutes).__name__}.")
    if not 0 < minutes * 60 <= MAX_SILENCE:
        raise InvalidInputError("minutes", f"must be above 0 and at most 7 days, not {minutes}.")
    reason = one_line(validate.text("reason", reason, MAX_REASON, required=False))
    until = clock.now() + math.ceil(minutes * 60)
    return StartedSilence(_store(until, None if keys is None else _checked_keys(keys), reason))


def end_silence() -> bool:
    """End the silence, and return whether there was one. The next tick reports what it held."""
    was_active = _read().active_silence is not None
    # Store an expired record. Deleting would let a copy that is unreachable now come back later.
    _store(0, None, "")
    return was_active


def _checked_keys(keys: Iterable[str]) -> tuple[str, ...]:
    registry = Registry()
    listed = [keys] if isinstance(keys, str) else validate.batch("keys", keys)
    if not listed:
        raise InvalidInputError("keys", "must name a marker; leave it out to silence all.")
    for key in listed:
        if not (isinstance(key, str) and registry.knows(key)):
            shown, hint = shorten(repr(key), 60), registry.suggest(str(key)[:60])
            raise InvalidInputError("keys", f"has {shown}, which is no marker's key{hint}.")
    return tuple(dict.fromkeys(listed))


def _read() -> Copies:
    copies = Copies()
    copies.read_home()
    if conf.cache is not None:
        copies.read_redis(lambda work: work(redis.client()))
    return copies


def _store(until: int, keys: tuple[str, ...] | None, reason: str) -> Silence:
    """Write to HOME and to Redis. Raise only if neither can be written."""
    latest = _read().latest_silence
    record = Silence(max(time.time_ns(), latest.serial + 1 if latest else 0), until, keys, reason)
    data = msgspec.json.encode(record)
    writers: dict[str, Callable[[], object]] = {
        str(conf.home): lambda: files.write(files.path(SILENCE_FILE), data)
    }
    if conf.cache is not None:
        writers["Redis"] = lambda: redis.client().set(redis.key(SILENCE_KEY), data)
    causes = []
    for place, write in writers.items():
        try:
            write()
        except Exception as error:
            causes.append(f"{place}: {describe(error)}")
    if len(causes) == len(writers):
        raise EnvhealthError(_("Cannot store the silence: %s.") % "; ".join(causes))
    for cause in causes:
        logger.warning("The silence is stored in one place only: %s", cause)
    return record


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
        shown = shorten(repr(text), 40)
        problem = _("must be like 90m, 2h, 1h30m or 1d, and at most 7 days, not %s.") % shown
        raise InvalidInputError(_("duration"), problem)
    return sum(amounts)
