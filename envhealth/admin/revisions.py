"""The baseline's history: the list of revisions, and one revision's page."""

from typing import Any

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display, lists, stored
from envhealth.models import Baseline, Incident, Notification
from envhealth.store import history, payload


class RevisionAdmin(base.ReadOnlyAdmin):
    change_list_template = "admin/envhealth/baseline/change_list.html"
    list_filter = [lists.InstanceFilter, "created_at"]
    ordering = ["-id"]
    sortable_by = ()
    actions = None

    def get_list_display(self, request: HttpRequest) -> Any:
        notices = ["notices"] if base.may_view(request, "notification") else []
        return ["__str__", *self.instance_column(), "summary", *notices, "created"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        notices = ["notices"] if base.may_view(request, "notification") else []
        return ["instance_name", "created", "change_table", *notices, "marker_table"]

    get_readonly_fields = get_fields

    def prepare_rows(self, rows: Any) -> None:
        refs = {ref for row in rows for ref in row.source_ref.splitlines()}
        notices = Notification.objects.exclude(source_ref="").filter(
            source_ref__in=refs, recipient_kind="user"
        )
        notices = notices.only("instance", "source_ref", "title")
        found = {(n.instance, n.source_ref): n for n in notices}
        statuses = stored.statuses(row.instance for row in rows)
        for row in rows:
            wanted = [(row.instance, ref) for ref in row.source_ref.splitlines()]
            row.found_notices = [found[pair] for pair in wanted if pair in found]
            status = statuses[row.instance]
            held = [r.identity for r in status.state.unrecorded if r.awaits_notice]
            row.is_held = row.identity in held
            row.registry = status.registry

    def get_preserved_filters(self, request: HttpRequest) -> str:
        """Django keeps them only on a model's main list, which here is the current baseline."""
        if request.path == self.url("baseline_revisions") and request.GET:
            return urlencode({"_changelist_filters": request.GET.urlencode()})
        return super().get_preserved_filters(request)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context["filters"] = request.GET.get("_changelist_filters")
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("changes"))
    def summary(self, row: Any) -> str:
        if row.changes:
            lines = [
                (marker.label, *(display.value_of(marker, v) for v in (c.before, c.after)))
                for c in history.changes_of(row)
                for marker in [row.registry[c.key]]
            ]
            return format_html_join("", "<div><b>{}</b> {} → {}</div>", lines)
        if row.source_ref:
            return gettext("A marker has settled, or has kept its value long enough to be reported")
        return gettext("No value changed") if row.revision > 1 else gettext("First baseline")

    @admin.display(description=_("notifications"))
    def notices(self, row: Any) -> str:
        pairs = [
            (self.url("notification_change", n.pk), display.prose(n.title))
            for n in row.found_notices
        ]
        if row.is_held:
            return format_html("{}{}", display.links(pairs), gettext("Held"))
        return display.links(pairs) or (gettext("No longer kept") if row.source_ref else "-")

    @admin.display(description=_("created"))
    def created(self, row: Baseline) -> str:
        return display.when(row.created_at)

    @admin.display(description=_("changes"))
    def change_table(self, row: Any) -> str:
        if not row.changes:
            return self.summary(row)
        return display.change_table(history.changes_of(row), row.registry, _levels(row))

    @admin.display(description=_("markers"))
    def marker_table(self, row: Any) -> str:
        markers = payload.parse({"markers": row.markers}).markers
        return display.value_table(markers, row.registry, _levels(row)) if markers else "-"


def _levels(row: Any) -> dict[str, str]:
    """A value was trouble only if it had an incident. One in IGNORE or under DEV has none."""
    markers = payload.parse({"markers": row.markers}).markers
    found = Incident.objects.filter(instance=row.instance, started_at__lte=row.created_at)
    # An incident may end at its last evidence, before the tick at which its marker recovers.
    recovered_later = Q(facts__recovered_at__gte=int(row.created_at.timestamp()))
    stood = Q(ended_at=None) | Q(ended_at__gte=row.created_at) | recovered_later
    keys = found.filter(stood).values_list("key", flat=True)
    return {key: row.registry[key].level_of(markers[key]) for key in keys if key in markers}
