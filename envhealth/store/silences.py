"""Starting, ending and finding the silence. It is kept in Redis and HOME, never in the database."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.inputs import MAX_SILENCE, Silence
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, files, redis, validate
from envhealth.infra.errors import EnvhealthError, InvalidInputError, describe
from envhealth.markers.registry import Registry

KEY = "anima:kv:env-health-silence"
FILE = "env-health-silence"
MAX_REASON = 200

logger = logging.getLogger("envhealth")

_MINUTES = {
    "d(ays?)?|天": 1440,
    "h(ours?|rs?)?|小时": 60,
    "m(in(ute)?s?)?|分钟?": 1,
    "s(ec(ond)?s?)?|秒": 1 / 60,
}


@dataclass(frozen=True)
class Started:
    """As a `with` block, it ends the silence on leaving, unless another has replaced it."""

    silence: Silence

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        if _latest() == self.silence:
            end_silence()


def silence(minutes: float, keys: Iterable[str] | None = None, reason: str = "") -> Started:
    """Hold the changes of these markers, or of all, in place of any earlier silence."""
    if isinstance(minutes, bool) or not isinstance(minutes, int | float):
        raise InvalidInputError("minutes", f"must be a number, not {type(minutes).__name__}.")
    if not 0 < minutes * 60 <= MAX_SILENCE:
        raise InvalidInputError("minutes", f"must be above 0 and at most 7 days, not {minutes}.")
    reason = one_line(validate.text("reason", reason, MAX_REASON, required=False))
    until = clock.now() + math.ceil(minutes * 60)
    return Started(_store(until, None if keys is None else _checked(keys), reason))


def end_silence() -> bool:
    """Return whether there was one. The next tick tells what it has held."""
    was_active = active([_latest()]) is not None
    _store(0, None, "")  # a record, so that it also wins over a copy that cannot be reached now
    return was_active


def active(copies: Iterable[Silence | None]) -> Silence | None:
    latest = _newest(copies)
    return latest if latest and latest.is_active(clock.now()) else None


def in_home() -> Silence | None:
    return files.recall(FILE, Silence)


def in_redis(client: Any) -> Silence | None:
    data = client.get(redis.key(KEY))
    with suppress(ValueError, RecursionError):
        return data and msgspec.json.decode(data, type=Silence)
    return None


def _checked(keys: Iterable[str]) -> tuple[str, ...]:
    registry = Registry()
    listed = [keys] if isinstance(keys, str) else validate.batch("keys", keys)
    if not listed:
        raise InvalidInputError("keys", "must name a marker; leave it out to silence all.")
    for key in listed:
        if not (isinstance(key, str) and registry.knows(key)):
            shown, hint = shorten(repr(key), 60), registry.suggest(str(key)[:60])
            raise InvalidInputError("keys", f"has {shown}, which is no marker's key{hint}.")
    return tuple(dict.fromkeys(listed))


def _newest(copies: Iterable[Silence | None]) -> Silence | None:
    return max(filter(None, copies), key=lambda copy: copy.serial, default=None)


def _latest() -> Silence | None:
    return _newest(_in_each_place(in_home, in_redis)[0])


def _store(until: int, keys: tuple[str, ...] | None, reason: str) -> Silence:
    latest = _latest()
    record = Silence(max(time.time_ns(), latest.serial + 1 if latest else 0), until, keys, reason)
    stored, causes = _in_each_place(
        lambda: files.remember(FILE, record),
        lambda client: client.set(redis.key(KEY), msgspec.json.encode(record)),
    )
    if not stored:
        raise EnvhealthError(_("Cannot store the silence: %s.") % "; ".join(causes))
    for cause in causes:
        logger.warning("The silence is stored in one place only: %s", cause)
    return record


def _in_each_place(
    locally: Callable[[], Any], with_client: Callable[[Any], Any]
) -> tuple[list[Any], list[str]]:
    """The results of the calls that worked, and the causes of those that did not."""
    results, causes = [], []
    calls = {str(conf.home): locally}
    if conf.cache is not None:
        calls["Redis"] = lambda: with_client(redis.client())
    for place, call in calls.items():
        try:
            results.append(call())
        except Exception as error:
            causes.append(f"{place}: {describe(error)}")
    return results, causes


def parse_duration(text: str) -> float:
    """Such as `90m`, `2h`, `1h 30m`, `1.5 days`."""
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
