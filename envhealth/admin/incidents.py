"""The list of incidents, with the timeline above it, and one incident's page."""

from contextlib import suppress
from datetime import date, timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display, lists, related, timeline
from envhealth.infra import clock
from envhealth.markers.calls.markers import CALL
from envhealth.models import Incident
from envhealth.store import incidents
from envhealth.words import amounts, states
from envhealth.words.grammar import tidy

MAX_RELATED = 20
# Markers are read every 5 minutes, so one incident may lead to another without overlapping it.
NEARBY = timedelta(minutes=15)


class MarkerFilter(admin.SimpleListFilter):
    title = _("marker")
    parameter_name = "key"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return sorted(_subjects().items(), key=lambda pair: pair[1].casefold())

    def has_output(self) -> bool:
        return True  # or Django would ignore the parameter while there are no rows

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset if self.value() is None else queryset.filter(key=self.value())


class IncidentChangeList(lists.CappedChangeList):
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        """`days` and `day` belong to the timeline."""
        found = super().get_filters_params(params)
        return {name: value for name, value in found.items() if name not in ("days", "day")}

    def get_query_string(self, new_params: Any = None, remove: Any = None) -> str:
        """A filter or another page opens at the list, and not at the timeline above it."""
        return f"{super().get_query_string(new_params, remove)}#changelist"


@admin.register(Incident)
class IncidentAdmin(base.ReadOnlyAdmin):
    change_list_template = "admin/envhealth/incident/change_list.html"
    list_display_links = ["subject"]
    list_filter = [MarkerFilter, "level", lists.InstanceFilter, "started_at"]
    search_fields = ["key", "value", "cause"]
    ordering = [F("ended_at").desc(nulls_first=True), "-id"]
    sortable_by = ()
    actions = None

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[IncidentChangeList]:
        return IncidentChangeList

    def get_list_display(self, request: HttpRequest) -> Any:
        return ["subject", "level_badge", *self.instance_column(), "started", "duration", "why"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        facts = ["subject", "level_badge", "instance_name", "started", "ended", "duration", "why"]
        notices = ["notices"] if base.may_view(request, "notification") else []
        return [*facts, "advice", *notices, "overlapping", "earlier"]

    get_readonly_fields = get_fields

    def also_matching(self, search_term: str) -> Q:
        """Labels and the words for values are not stored, because they depend on the language."""
        labels, values = _subjects().items(), states.VALUES.items()
        found = Q()
        for word in search_term.casefold().split():
            keys = [key for key, label in labels if word in label.casefold()]
            options = [Q(value=value) for value, text in values if word in text.casefold()]
            options += [  # Chinese has no space between a label and a value
                Q(key=key, value=value)
                for key, label in labels
                for value, text in values
                if word == f"{label}{text}".casefold()
            ]
            stored = Q(value__icontains=word) | Q(cause__icontains=word)
            found &= reduce(or_, options, Q(key__in=keys) | stored)
        return found

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        if not request.GET.get("q"):  # a search shows its results first
            days = {str(days): days for days in timeline.PERIODS}.get(request.GET.get("days", ""))
            instance = lists.chosen_instance(request, Incident)
            day = _day(request.GET.get("day", ""))
            drawn = timeline.Timeline(instance, days or timeline.DEFAULT_PERIOD, day)
            context = context | {"timeline": drawn, "periods": timeline.PERIODS}
        return super().list_view(request, context)

    def prepare_rows(self, rows: Any) -> None:
        registry = display.registry()
        for row in rows:
            row.marker = registry[row.key]

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        row = context["original"]
        context["subtitle"] = states.past(row.marker, incidents.from_row(row)).text
        context["story"] = display.prose(context["subtitle"])
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("marker"))
    def subject(self, row: Any) -> str:
        return display.subject(str(row.marker.label), row.value)

    @admin.display(description=_("level"))
    def level_badge(self, row: Incident) -> str:
        return display.badge(row.level)

    @admin.display(description=_("started"))
    def started(self, row: Incident) -> str:
        return display.when(row.started_at)

    @admin.display(description=_("ended"))
    def ended(self, row: Incident) -> str:
        return display.when(row.ended_at)

    @admin.display(description=_("duration"))
    def duration(self, row: Incident) -> str:
        if row.ended_at == row.started_at:  # a restart, or trouble that was followed by a pause
            return "-"
        ended = row.ended_at or timezone.now()
        lasted = amounts.duration((ended - row.started_at).total_seconds())
        if row.ended_at:
            return format_html('<span class="eh-value">{}</span>', lasted)
        text = gettext("open for %(duration)s") % {"duration": lasted}
        return format_html('<span class="eh-dot">{}</span>', tidy(text))

    @admin.display(description=_("cause"))
    def why(self, row: Incident) -> str:
        return display.prose(row.cause or "-")

    @admin.display(description=_("what to do"))
    def advice(self, row: Any) -> str:
        # The advice on a call is for its latest error, which may not be this incident's.
        is_outdated = row.ended_at and row.key.endswith(CALL) and row.value == "failing"
        return "-" if is_outdated else states.advice(row.marker, row.value) or "-"

    @admin.display(description=_("notifications"))
    def notices(self, row: Incident) -> str:
        lines = [
            (
                self.url("notification_change", n.pk),
                display.prose(n.title),
                display.when(n.created_at),
            )
            for n in related.notices_of(row)
        ]
        return format_html_join("", '<div><a href="{}">{}</a> {}</div>', lines) or "-"

    @admin.display(description=_("around the same time"))
    def overlapping(self, row: Incident) -> str:
        others = Incident.objects.filter(instance=row.instance).exclude(pk=row.pk)
        others = others.filter(started_at__lte=(row.ended_at or timezone.now()) + NEARBY)
        others = incidents.lasting_past(others, row.started_at - NEARBY)
        return self._table(others.order_by("started_at", "id"))

    @admin.display(description=_("earlier occurrences"))
    def earlier(self, row: Incident) -> str:
        same = Incident.objects.filter(instance=row.instance, key=row.key)
        return self._table(same.filter(started_at__lt=row.started_at).order_by("-started_at"))

    def _table(self, found: QuerySet[Incident]) -> str:
        rows: list[Any] = list(found[: MAX_RELATED + 1])
        self.prepare_rows(rows)
        lines = [
            {
                "url": self.url("incident_change", row.pk),
                "subject": self.subject(row),
                "level": self.level_badge(row),
                "period": display.prose(states.period(incidents.from_row(row))),
                "cause": row.cause and display.prose(row.cause),
            }
            for row in rows[:MAX_RELATED]
        ]
        context = {"lines": lines, "has_more": len(rows) > MAX_RELATED}
        return render_to_string("admin/envhealth/incident/related.html", context) if rows else "-"


def _subjects() -> dict[str, str]:
    registry = display.registry()
    return {key: registry.label(key) for key in lists.distinct(Incident, "key")}


def _day(text: str) -> date | None:
    with suppress(ValueError):
        if date(2000, 1, 1) <= (day := date.fromisoformat(text)) <= clock.today():
            return day
    return None
