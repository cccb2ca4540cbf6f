"""The timeline above the list of incidents: a row for each marker, and a bar for each incident."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from envhealth.admin import display
from envhealth.conf import conf
from envhealth.infra import clock
from envhealth.markers.registry import Registry
from envhealth.models import Incident
from envhealth.store.incidents import from_row
from envhealth.words import states

PERIODS = (7, 30)  # in days
MAX_BARS = 1000
MIN_WIDTH = 0.3  # percent, so that a restart that took seconds can be seen and clicked


@dataclass(frozen=True)
class Bar:
    """`x` and `width` are percentages of the row."""

    row: Incident
    x: float
    width: float
    text: str


class Timeline:
    """One instance's incidents in the last so many days."""

    def __init__(self, instance: str, days: int) -> None:
        self.instance, self.days = display.instance(instance), days
        self._end = timezone.now()
        self._start = self._end - timedelta(days=days)

        rows = Incident.objects.filter(instance=instance)
        closed = rows.filter(ended_at__gte=self._start).order_by("-ended_at", "-id")
        latest = list(closed[: MAX_BARS + 1])
        left_out = latest[MAX_BARS].ended_at if len(latest) > MAX_BARS else None
        self.cut_at = left_out and clock.stamp(left_out)
        self.rows = self._bars_by_label([*rows.filter(ended_at=None), *latest[:MAX_BARS]])

        # A line at each midnight, and a date at about seven of them.
        dates = [clock.today() - timedelta(days=back) for back in reversed(range(days))]
        self.midnights = [self._position(clock.day_span(d, d, conf.time_zone)[0]) for d in dates]
        self.dates = list(zip(self.midnights, dates, strict=True))[:: -1 if days <= 7 else -5]

    def _bars_by_label(self, incidents: list[Incident]) -> list[tuple[str, list[Bar]]]:
        registry, bars = Registry(), defaultdict(list)
        # Short bars come last, so that they are drawn on top of their neighbours.
        for row in sorted(incidents, key=lambda r: r.started_at - (r.ended_at or self._end)):
            began, ended = self._position(row.started_at), self._position(row.ended_at or self._end)
            width = max(MIN_WIDTH, ended - began)
            sentence = states.past(registry[row.key], from_row(row)).text
            text = f"{states.level(row.level)} · {sentence}"
            bars[row.key].append(Bar(row, min(began, 100 - width), width, text))
        return sorted(
            ((registry.label(key), found) for key, found in bars.items()),
            key=lambda pair: pair[0].casefold(),
        )

    def _position(self, moment: datetime) -> float:
        return min(100, max(0, 100 * (moment - self._start) / (self._end - self._start)))
