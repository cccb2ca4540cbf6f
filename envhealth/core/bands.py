"""Bands turn a continuous reading into a label, so that small fluctuations are not changes."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Literal

from envhealth.core.fields import Level

MIB = 1 << 20
GIB = 1 << 30


class Bands:
    """Labelled ranges, each of which includes its lower edge.

    A move to a worse band counts at once. A move to a better one must clear the edge by `margin`,
    which is an amount or a function of the edge.
    """

    def __init__(
        self,
        edges: Sequence[float],
        labels: Sequence[str],
        *,
        worse: Literal["higher", "lower"] = "higher",
        margin: float | Callable[[float], float] = 0,
    ) -> None:
        if any(low >= high for low, high in pairwise(edges)):
            raise ValueError("Bands need edges in ascending order.")
        if not all(isinstance(label, str | int | float) for label in labels):
            raise ValueError("Bands need plain text as labels, not lazy text, as they are stored.")
        if len(set(labels)) != len(labels) or len(labels) != len(edges) + 1:
            raise ValueError("Bands need distinct labels, one more than there are edges.")
        if worse not in ("higher", "lower"):
            raise ValueError(f"worse must be 'higher' or 'lower', not {worse!r}.")
        self._edges = edges
        self._labels = list(labels)
        self.direction = 1 if worse == "higher" else -1  # in which readings get worse
        self._margin = margin

    def band(self, reading: float, previous: object = None) -> str:
        """The label for a reading. `previous` is the last label, which the margin applies to."""
        index = bisect_right(self._edges, reading)
        was = self._index(previous)
        while was is not None and (was - index) * self.direction > 0:
            edge = self._edges[index if self.direction > 0 else index - 1]
            margin = self._margin(edge) if callable(self._margin) else self._margin
            if (edge - reading) * self.direction >= margin:
                break
            index += self.direction
        return self._label(index)

    def trend(self, before: object, after: object) -> int:
        """Positive for a move to a worse band, negative to a better one, 0 if there is no order."""
        return self.rise(before, after) * self.direction

    def rise(self, before: object, after: object) -> int:
        """How many bands higher `after` is."""
        was, now = self._index(before), self._index(after)
        return 0 if was is None or now is None else now - was

    def is_worst(self, label: object) -> bool:
        worst = len(self._edges) if self.direction > 0 else 0
        return bool(self._edges) and self._index(label) == worst

    def width_at(self, reading: float) -> float:
        """The width of the reading's band or, for one without an end, of the band next to it."""
        if len(self._edges) < 2:
            return abs(self._edges[0]) if self._edges else float("inf")
        upper = min(max(1, bisect_right(self._edges, reading)), len(self._edges) - 1)
        return self._edges[upper] - self._edges[upper - 1]

    def __contains__(self, label: object) -> bool:
        return self._index(label) is not None

    def holds(self, ends: Sequence[str], label: object) -> bool:
        """Whether the band lies within the range `ends`, given as (lowest, highest)."""
        low, high, index = self._index(ends[0]), self._index(ends[-1]), self._index(label)
        return low is not None and high is not None and index is not None and low <= index <= high

    def spanning(self, labels: Iterable[str]) -> list[str]:
        """Every band from the lowest of these to the highest."""
        found = [index for label in labels if (index := self._index(label)) is not None]
        return [self._label(n) for n in range(min(found), max(found) + 1)] if found else []

    def ends_in_words(self, low: str, high: str) -> tuple[str, str]:
        """What to call the two ends of a range of bands."""
        return low, high

    def _label(self, index: int) -> str:
        return self._labels[index]

    def _index(self, label: object) -> int | None:
        return self._labels.index(label) if label in self._labels else None


def of_share(margin: float) -> Bands:
    """For the share of some limit that is in use. Their levels are `NEARLY_FULL`."""
    return Bands([0.90, 0.97], ["<90%", "90-97%", "≥97%"], margin=margin)


NEARLY_FULL: dict[str, Level] = {"90-97%": "warning", "≥97%": "critical"}
