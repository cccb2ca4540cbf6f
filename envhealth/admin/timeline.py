"""The timeline above the list of incidents: a row for each marker, and a bar for each incident."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.utils import timezone

from envhealth.admin import display
from envhealth.conf import conf
from envhealth.infra import clock
from envhealth.models import Incident
from envhealth.store.incidents import from_row
from envhealth.words import states

PERIODS = (1, 7, 30)  # in days
DEFAULT_PERIOD = 7
MAX_BARS = 1000
MIN_WIDTH = 0.3  # percent, so that a restart that took seconds can be seen and clicked


@dataclass(frozen=True)
class Bar:
    """`x` and `width` are percentages of the row."""

    row: Incident
    x: float
    width: float
    text: str


@dataclass(frozen=True)
class Caption:
    """A text under the rows. With a `day`, it links to the view of that day."""

    x: float
    text: str
    day: date | None = None


class Timeline:
    """One instance's incidents in the last so many days, or on one calendar `day`."""

    def __init__(self, instance: str, days: int, day: date | None = None) -> None:
        self.instance, self.days, self.day = display.instance(instance), 1 if day else days, day
        self._now = timezone.now()
        self._start, self._end = self._now - timedelta(days=days), self._now
        if day:
            self._start, self._end = clock.day_span(day, day, conf.time_zone)
        shown = day or clock.today()
        self.earlier = shown - timedelta(days=1)
        self.later = shown + timedelta(days=1) if shown < clock.today() else None

        rows = Incident.objects.filter(instance=instance, started_at__lte=self._end)
        closed = rows.filter(ended_at__gte=self._start).order_by("-ended_at", "-id")
        latest = list(closed[: MAX_BARS + 1])
        left_out = latest[MAX_BARS].ended_at if len(latest) > MAX_BARS else None
        self.cut_at = left_out and clock.stamp(left_out)
        self.rows = self._bars_by_label([*rows.filter(ended_at=None), *latest[:MAX_BARS]])
        self.lines, self.labels = self._hours() if self.days == 1 else self._dates()

    def _hours(self) -> tuple[list[float], list[Caption]]:
        """A line at each hour, and the time at every fourth."""
        first = self._start.astimezone(UTC) - timedelta(minutes=clock.local(self._start).minute)
        hours = [first + timedelta(hours=n) for n in range(26)]
        marks = [(self._position(h), clock.local(h)) for h in hours if self._start <= h < self._end]
        labels = [Caption(x, f"{hour:%H:%M}") for x, hour in marks if hour.hour % 4 == 0]
        return [x for x, _hour in marks], labels

    def _dates(self) -> tuple[list[float], list[Caption]]:
        """A line at each midnight, and a date at about seven of them."""
        dates = [clock.today() - timedelta(days=back) for back in range(self.days)]
        lines = [self._position(clock.day_span(d, d, conf.time_zone)[0]) for d in dates]
        labels = [Caption(x, f"{d:%m-%d}", d) for x, d in zip(lines, dates, strict=True)]
        return lines, labels[:: 1 if self.days <= 7 else 5]

    def _bars_by_label(self, incidents: list[Incident]) -> list[tuple[str, list[Bar]]]:
        registry, bars = display.registry(), defaultdict(list)
        # Short bars come last, so that they are drawn on top of their neighbours.
        for row in sorted(incidents, key=lambda r: r.started_at - (r.ended_at or self._now)):
            began, ended = self._position(row.started_at), self._position(row.ended_at or self._now)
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
