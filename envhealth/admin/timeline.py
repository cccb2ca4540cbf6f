"""The timeline above the list of incidents: a row for each marker, and a bar for each incident."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.utils import timezone

from envhealth.admin import display, stored, trouble
from envhealth.admin.periods import Period
from envhealth.conf import conf
from envhealth.infra import clock
from envhealth.models import Incident
from envhealth.store.status import Status
from envhealth.words import states

MAX_BARS = 1000
MIN_WIDTH = 0.3  # percent, so that a restart that took seconds can be seen and clicked


@dataclass(frozen=True)
class Bar:
    """Its numbers are text already, because a template is slow to format hundreds of them."""

    id: str
    level: str
    is_open: bool
    x: str
    width: str
    end: str
    text: str


@dataclass(frozen=True)
class Caption:
    """A text under the rows. With a `day`, it links to the view of that day."""

    x: str
    text: str
    day: date | None = None


class Timeline:
    """One instance's incidents in one period."""

    def __init__(self, instance: str, period: Period) -> None:
        self.instance, self.days, self.day = display.instance(instance), period.days, period.day
        self.period = period
        self._now = timezone.now()
        self._start, self._end = period.span()
        shown = period.day or clock.today()
        self.earlier = shown - timedelta(days=1)
        self.later = shown + timedelta(days=1) if shown < clock.today() else None

        rows = period.incidents_among(Incident.objects.filter(instance=instance))
        closed = rows.exclude(ended_at=None).order_by("-ended_at", "-id")
        latest = list(closed[: MAX_BARS + 1])
        left_out = latest[MAX_BARS].ended_at if len(latest) > MAX_BARS else None
        self.cut_at = left_out and clock.stamp(left_out)
        drawn = [*rows.filter(ended_at=None), *latest[:MAX_BARS]]
        self.rows = self._bars_by_label(drawn, stored.status(instance))
        self.lines, self.labels = self._hours() if self.days == 1 else self._dates()

    def _hours(self) -> tuple[list[str], list[Caption]]:
        """A line at each hour, and the time at every fourth."""
        first = self._start.astimezone(UTC) - timedelta(minutes=clock.local(self._start).minute)
        hours = [first + timedelta(hours=n) for n in range(26)]
        marks = [(self._x(h), clock.local(h)) for h in hours if self._start <= h < self._end]
        labels = [Caption(x, f"{hour:%H:%M}") for x, hour in marks if hour.hour % 4 == 0]
        return [x for x, _hour in marks], labels

    def _dates(self) -> tuple[list[str], list[Caption]]:
        """A line at each midnight, and a date at about seven of them."""
        dates = [clock.today() - timedelta(days=back) for back in range(self.days)]
        lines = [self._x(clock.day_span(d, d, conf.time_zone)[0]) for d in dates]
        labels = [Caption(x, f"{d:%m-%d}", d) for x, d in zip(lines, dates, strict=True)]
        return lines, labels if self.days <= 7 else labels[::5]

    def _bars_by_label(self, rows: list[Incident], status: Status) -> list[tuple[str, list[Bar]]]:
        bars = defaultdict(list)
        # Short bars come last, so that they are drawn on top of their neighbours.
        for row in sorted(rows, key=lambda r: r.started_at - (r.ended_at or self._now)):
            bars[row.key].append(self._bar(row, status))
        return sorted(
            ((status.registry.label(key), found) for key, found in bars.items()),
            key=lambda pair: pair[0].casefold(),
        )

    def _bar(self, row: Incident, status: Status) -> Bar:
        began, ended = self._position(row.started_at), self._position(row.ended_at or self._now)
        width = max(MIN_WIDTH, ended - began)
        left = min(began, 100 - width)
        return Bar(
            id=str(row.pk),
            level=row.level,
            is_open=row.ended_at is None,
            x=_percent(left),
            width=_percent(width),
            end=_percent(left + width),
            text=f"{states.level(row.level)} · {trouble.story(row, status).text}",
        )

    def _x(self, moment: datetime) -> str:
        return _percent(self._position(moment))

    def _position(self, moment: datetime) -> float:
        """As a percentage of the row."""
        return min(100, max(0, 100 * (moment - self._start) / (self._end - self._start)))


def _percent(number: float) -> str:
    return f"{number:.3f}%"
