"""The bands of the habitat's memory, and when its growth will reach a limit."""

import re

from envhealth.core.bands import MIB, Bands
from envhealth.core.growth import HOUR

FORECAST_WITHIN = 2 * 86400
_LABEL = re.compile(r"([0-9]{1,9})-[0-9]+MiB")


class MemoryBands(Bands):
    """Bands of 512 MiB each, with no upper limit."""

    def __init__(self) -> None:
        self._edges = range(512 * MIB, 1 << 62, 512 * MIB)
        self.direction = 1
        self._margin = 64 * MIB

    def ends_in_words(self, low: str, high: str) -> tuple[str, str]:
        """Bands such as `0-512MiB` and `512-1024MiB` read as one span."""
        first, last = self._index(low), self._index(high)
        if first is None or last is None:
            return low, high
        return str(first * 512), f"{(last + 1) * 512} MiB"

    def _label(self, index: int) -> str:
        return f"{index * 512}-{(index + 1) * 512}MiB"

    def _index(self, label: object) -> int | None:
        match = _LABEL.fullmatch(str(label))
        return int(match[1]) // 512 if match else None


def full_at(room: int, bytes_an_hour: float, now: int) -> int | None:
    """None if that is not known, or is too far ahead to say."""
    if not (room and bytes_an_hour):
        return None
    seconds = room / bytes_an_hour * HOUR
    return now + round(seconds) if seconds <= FORECAST_WITHIN else None
