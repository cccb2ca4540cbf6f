from datetime import date, timedelta
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.translation import gettext

from envhealth.activity import panel
from envhealth.activity.source import ActivitySource, Counts
from envhealth.admin import base, display
from envhealth.conf import conf
from envhealth.infra import clock
from envhealth.infra.clock import day_span
from envhealth.models import DailyActivity
from envhealth.store.status import read_status

CHART_DAYS = 90
DAYS_A_PAGE = 30


@admin.register(DailyActivity)
class DailyActivityAdmin(base.ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name="envhealth_dailyactivity_changelist")]

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        source, live = panel.configured_source(), panel.count()
        cached = panel.Cache(read_status(local_only=True)).get()
        first = source.first_message()
        known_days = (live.day - clock.local(first).date()).days + 1 if first else 1
        page = Paginator(range(max(1, known_days)), DAYS_A_PAGE).get_page(request.GET.get("p"))
        days = [live.day - timedelta(days=back) for back in page]
        counts = source.days(day_span(days[-1], days[0], conf.time_zone), conf.time_zone)
        context = context | {
            "instance": display.instance(conf.instance),
            "is_empty": first is None,
            "windows": panel.labelled(live),
            "time_zone": live.time_zone,
            "counted_at": clock.stamp(live.computed_at),
            "cached_at": cached and clock.stamp(cached.computed_at),
            "chart": _chart(source, live.day),
            "page": page,
            "days": [(day, counts.get(day, Counts())) for day in days],
        }
        return self.page(request, "activity", gettext("User activity"), context)


def _chart(source: ActivitySource, today: date) -> dict[str, Any]:
    days = [today - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    messages = source.messages_by_day(day_span(days[0], today, conf.time_zone), conf.time_zone)
    peak = max(messages.values(), default=0)
    bars: list[dict[str, Any]] = []
    for position, day in enumerate(days):
        count = messages.get(day, 0)
        height = max(1, round(100 * count / peak)) if count else 0
        bars.append(
            {"day": day, "count": count, "x": position * 10, "y": 100 - height, "height": height}
        )
    busiest = max(reversed(bars), key=lambda bar: bar["count"]) if peak else None
    return {"bars": bars, "busiest": busiest, "ticks": [days[0], days[CHART_DAYS // 2], today]}
