"""The list of incidents, with the timeline above it, and one incident's page."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display, lists, timeline
from envhealth.infra import clock
from envhealth.markers.registry import Registry
from envhealth.models import Incident, Notification
from envhealth.store import incidents, payload
from envhealth.store.status import read_status
from envhealth.words import amounts, states

MAX_RELATED = 20
# Markers are read every 5 minutes, so one incident may lead to another without overlapping it.
NEARBY = timedelta(minutes=15)
# An unstable marker's last notice comes 30 minutes after the end, and a silence may hold it.
LAST_STEP_WITHIN = timedelta(hours=1)
DELIVERED_WITHIN = timedelta(days=8)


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
        """`days` belongs to the timeline."""
        return {k: v for k, v in super().get_filters_params(params).items() if k != "days"}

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
        """Labels are not stored, because they depend on the language."""
        term = search_term.casefold()
        return Q(key__in=[key for key, label in _subjects().items() if term in label.casefold()])

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        if not request.GET.get("q"):  # a search shows its results first
            days = {str(days): days for days in timeline.PERIODS}.get(request.GET.get("days", ""))
            instance = lists.chosen_instance(request, Incident)
            drawn = timeline.Timeline(instance, days or timeline.PERIODS[0])
            context = context | {"timeline": drawn, "periods": timeline.PERIODS}
        return super().list_view(request, context)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        row = context["original"]
        marker = read_status(local_only=True).registry[row.key]
        context["subtitle"] = states.past(marker, incidents.from_row(row)).text
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("marker"))
    def subject(self, row: Incident) -> str:
        label = Registry().label(row.key)
        return format_html('{} <span class="eh-read">{}</span>', label, display.value(row.value))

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
        lasted = amounts.duration(
            ((row.ended_at or timezone.now()) - row.started_at).total_seconds()
        )
        if row.ended_at:
            return format_html('<span class="eh-value">{}</span>', lasted)
        text = gettext("open for %(duration)s") % {"duration": lasted}
        return format_html('<span class="eh-dot">{}</span>', text)

    @admin.display(description=_("cause"))
    def why(self, row: Incident) -> str:
        return row.cause or "-"

    @admin.display(description=_("what to do"))
    def advice(self, row: Incident) -> str:
        return states.advice(read_status(local_only=True).registry[row.key], row.value) or "-"

    @admin.display(description=_("notifications"))
    def notices(self, row: Incident) -> str:
        lines = [
            (self.url("notification_change", n.pk), n.title, display.when(n.created_at))
            for n in _notices_of(row)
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
        rows = list(found[: MAX_RELATED + 1])
        lines = [
            {
                "url": self.url("incident_change", row.pk),
                "subject": self.subject(row),
                "level": self.level_badge(row),
                "period": states.period(Registry()[row.key], incidents.from_row(row)),
                "cause": row.cause,
            }
            for row in rows[:MAX_RELATED]
        ]
        context = {"lines": lines, "has_more": len(rows) > MAX_RELATED}
        return render_to_string("admin/envhealth/incident/related.html", context) if rows else "-"


def _subjects() -> dict[str, str]:
    registry = Registry()
    return {key: registry.label(key) for key in lists.distinct(Incident, "key")}


def _notices_of(row: Incident) -> list[Notification]:
    """Those with a change of its marker, from its start to the first change after its end."""
    ended = row.ended_at or timezone.now()
    notices = Notification.objects.filter(
        instance=row.instance,
        recipient_kind="user",
        source_kind="system",
        source_ref__contains=row.key,
        created_at__range=(row.started_at, ended + DELIVERED_WITHIN),
    )
    found = []
    for notice in notices.order_by("created_at", "id")[:MAX_RELATED]:
        changes = [c for c in payload.parse(notice.payload).changes if c.key == row.key]
        times = [clock.local(step.at) for change in changes for step in change.steps]
        if any(row.started_at <= at <= ended + LAST_STEP_WITHIN for at in times):
            found.append(notice)
        if row.ended_at and any(at >= row.ended_at for at in times):
            break
    return found
