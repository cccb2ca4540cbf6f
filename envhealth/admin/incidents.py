"""The list of incidents, with the timeline above it, and one incident's page."""

from datetime import timedelta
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

from envhealth.admin import base, display, lists, related, stored, timeline, trouble
from envhealth.admin.periods import DEFAULT_PERIOD, RECENT_PERIODS, Period, PeriodFilter
from envhealth.conf import conf
from envhealth.models import Incident
from envhealth.store import incidents
from envhealth.store.status import Status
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
    def get_query_string(self, new_params: Any = None, remove: Any = None) -> str:
        """A filter or another page opens at the list, and not at the timeline above it."""
        return f"{super().get_query_string(new_params, remove)}#changelist"


@admin.register(Incident)
class IncidentAdmin(base.ReadOnlyAdmin):
    change_list_template = "admin/envhealth/incident/change_list.html"
    list_display_links = ["subject"]
    list_filter = [MarkerFilter, "level", lists.InstanceFilter, "started_at", PeriodFilter]
    search_fields = ["key", "value", "cause"]
    ordering = [F("ended_at").desc(nulls_first=True), "-id"]
    sortable_by = ()
    actions = None

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[IncidentChangeList]:
        return IncidentChangeList

    def get_list_display(self, request: HttpRequest) -> Any:
        return ["subject", "level_badge", *self.instance_column(), "started", "duration", "why"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = ["subject", "level_badge", "instance_name", "started"]
        if obj and obj.ended_at:
            fields.append("ended")
        fields += ["duration", "why"]
        if obj and obj.now and obj.now.runs:
            fields.append("runs")
        if obj and obj.now and obj.now.advice:
            fields.append("advice")
        if base.may_view(request, "notification"):
            fields.append("notices")
        return [*fields, "overlapping", "earlier"]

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
            instance = lists.chosen_instance(request, Incident)
            drawn = timeline.Timeline(instance, Period.chosen(request) or DEFAULT_PERIOD)
            context = context | {"timeline": drawn, "periods": RECENT_PERIODS}
        return super().list_view(request, context)

    def prepare_rows(self, rows: Any) -> None:
        statuses = stored.statuses(row.instance for row in rows)
        for row in rows:
            row.status = statuses[row.instance]
            row.now = None if row.ended_at else trouble.of_open_incident(row, row.status)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        row = context["original"]
        context["subtitle"] = trouble.story(row, row.status).text
        context["story"] = display.prose(context["subtitle"])
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("marker"))
    def subject(self, row: Any) -> str:
        return display.subject(row.status.registry.label(row.key), row.value)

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
    def why(self, row: Any) -> str:
        """While it is open, this is the present cause, which may have a forecast."""
        found = row.now.trouble if row.now else incidents.from_row(row)
        return display.prose(states.detail(found.cause, found.missing) or "-")

    @admin.display(description=_("runs"))
    def runs(self, row: Any) -> str:
        return display.prose(row.now.runs)

    @admin.display(description=_("what to do"))
    def advice(self, row: Any) -> str:
        return str(row.now.advice)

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
    def overlapping(self, row: Any) -> str:
        others = Incident.objects.filter(instance=row.instance).exclude(pk=row.pk)
        others = others.filter(started_at__lte=(row.ended_at or timezone.now()) + NEARBY)
        others = incidents.lasting_past(others, row.started_at - NEARBY)
        return self._stories(others.order_by("started_at", "id"), row.status)

    @admin.display(description=_("earlier occurrences"))
    def earlier(self, row: Any) -> str:
        same = Incident.objects.filter(instance=row.instance, key=row.key)
        before = same.filter(started_at__lt=row.started_at)
        return self._stories(before.order_by("-started_at"), row.status)

    def _stories(self, found: QuerySet[Incident], status: Status) -> str:
        lines = []
        for row in found[:MAX_RELATED]:
            url = self.url("incident_change", row.pk)
            text = display.sentence(trouble.story(row, status), url)
            lines.append({"badge": display.badge(row.level), "text": text})
        if not lines:
            return "-"
        context = {"lines": lines, "left_out": found.count() - len(lines)}
        return render_to_string("admin/envhealth/incident/related.html", context)


def _subjects() -> dict[str, str]:
    """The label of each marker that has had an incident, from an instance that has the marker."""
    statuses = stored.statuses(lists.instances_in(Incident))
    labels = {}
    for key in lists.distinct(Incident, "key"):
        having = (status for status in statuses.values() if key in status.state.markers)
        labels[key] = next(having, statuses[conf.instance]).registry.label(key)
    return labels
