"""The period that is chosen on the timeline. The list of incidents below it follows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Self

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.conf import conf
from envhealth.infra import clock
from envhealth.models import Incident
from envhealth.store.incidents import lasting_past

PARAMETERS = ["days", "day"]


@dataclass(frozen=True)
class Period:
    """The last so many days, or one calendar `day`."""

    days: int
    day: date | None = None

    @classmethod
    def chosen(cls, request: HttpRequest) -> Self | None:
        with suppress(ValueError):
            day = date.fromisoformat(request.GET.get("day", ""))
            if date(2000, 1, 1) <= day <= clock.today():
                return cls(1, day)
        for offered in RECENT_PERIODS:
            if request.GET.get("days") == str(offered.days):
                return cls(offered.days)
        return None

    def __str__(self) -> str:
        if self.day:
            return self.day.isoformat()
        if self.days == 1:
            return gettext("24 hours")
        return gettext("%(days)s days") % {"days": self.days}

    def span(self) -> clock.Span:
        if self.day:
            return clock.day_span(self.day, self.day, conf.time_zone)
        now = timezone.now()
        return now - timedelta(days=self.days), now

    def incidents_among(self, rows: QuerySet[Incident]) -> QuerySet[Incident]:
        """Those that were open at some time in it."""
        start, end = self.span()
        if self.day:
            rows = rows.filter(started_at__lt=end)
        return lasting_past(rows, start)


DEFAULT_PERIOD = Period(7)
RECENT_PERIODS = (Period(1), DEFAULT_PERIOD, Period(30))


class PeriodFilter(admin.ListFilter):
    """The timeline's links choose the period. This menu then names it, and can undo that."""

    title = _("period")

    def __init__(self, request: HttpRequest, params: Any, model: Any, model_admin: Any) -> None:
        super().__init__(request, params, model, model_admin)
        self.period = Period.chosen(request)
        for name in PARAMETERS:
            params.pop(name, None)

    def expected_parameters(self) -> list[str | None]:
        return [*PARAMETERS]

    def has_output(self) -> bool:
        return self.period is not None

    def choices(self, changelist: Any) -> Iterator[Any]:
        everything = changelist.get_query_string(remove=PARAMETERS)
        yield {"display": gettext("Any time"), "selected": False, "query_string": everything}
        current = changelist.get_query_string()
        yield {"display": str(self.period), "selected": True, "query_string": current}

    def queryset(self, request: HttpRequest, queryset: QuerySet[Incident]) -> QuerySet[Incident]:
        return self.period.incidents_among(queryset) if self.period else queryset
