"""Silences, and how the records of them in each store are combined."""

from typing import Self

import msgspec
from msgspec import Struct

from envhealth.core.fields import Text, Time

MAX_SILENCE = 7 * 86400
MAX_ACTIVE = 50


class Silence(Struct, frozen=True):
    """A period in which the changes of some markers are held. `keys` is None for all markers."""

    serial: int  # identifies it
    until: Time
    keys: tuple[Text, ...] | None = None
    reason: Text = ""

    def is_active(self, now: int) -> bool:
        """The upper bound ends a silence that a clock set far back would otherwise prolong."""
        return 0 < self.until - now <= MAX_SILENCE + 86400

    def covers(self, key: str) -> bool:
        return self.keys is None or key in self.keys


class SilenceLog(Struct, frozen=True):
    """The silences, which all stand side by side.

    One that has ended stays, with `until` 0. Otherwise a copy that missed the end would revive it.
    """

    silences: tuple[Silence, ...] = ()
    ended_up_to: int = 0  # every silence with this serial or a lower one has been ended

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if "serial" not in msgspec.json.decode(data, type=dict):
            return msgspec.json.decode(data, type=cls)
        # Version 0.1 stored one silence, which replaced all before it.
        only = msgspec.json.decode(data, type=Silence)
        return cls((only,), only.serial - 1)

    @property
    def last_serial(self) -> int:
        return max([self.ended_up_to, *(silence.serial for silence in self.silences)])

    def active(self, now: int) -> list[Silence]:
        """The one that ends last is last."""
        return sorted((s for s in self.silences if s.is_active(now)), key=lambda s: s.until)

    def bounded(self, now: int) -> Self:
        """Without the oldest of those that are over."""
        by_need = sorted(self.silences, key=lambda s: (s.is_active(now), s.serial))
        return type(self)(tuple(by_need[-2 * MAX_ACTIVE :]), self.ended_up_to)

    def merged(self, other: Self) -> Self:
        if other == self:
            return self
        ended = max(self.ended_up_to, other.ended_up_to)
        # Of two copies of one silence, the one that has been ended wins.
        in_order = sorted([*self.silences, *other.silences], key=lambda s: (s.serial, -s.until))
        by_serial = {silence.serial: silence for silence in in_order if silence.serial > ended}
        return type(self)(tuple(by_serial.values()), ended)
