"""The baseline's history: the list of revisions, and one revision's page."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display, lists
from envhealth.core.state import State
from envhealth.markers.registry import Registry
from envhealth.models import Baseline, Notification
from envhealth.store import history, payload
from envhealth.store.status import Status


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

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        _add_notice_ids(changelist.result_list)
        return changelist

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        row = super().get_object(request, *args, **kwargs)
        _add_notice_ids([row] if row else [])
        return row

    @admin.display(description=_("changes"))
    def summary(self, row: Baseline) -> str:
        if row.changes:
            label = Registry().label
            lines = [
                (label(change.key), display.value(change.before), display.value(change.after))
                for change in history.changes_of(row)
            ]
            return format_html_join("", "<div><b>{}</b> {} → {}</div>", lines)
        if row.source_ref:
            return gettext("A marker has settled, or has kept its value long enough to be reported")
        return gettext("No value changed") if row.revision > 1 else gettext("First baseline")

    @admin.display(description=_("notifications"))
    def notices(self, row: Any) -> str:
        text = gettext("Show the notice")
        links = display.links((self.url("notification_change", pk), text) for pk in row.notice_ids)
        return links or (gettext("No longer kept") if row.source_ref else "-")

    @admin.display(description=_("created"))
    def created(self, row: Baseline) -> str:
        return display.when(row.created_at)

    @admin.display(description=_("changes"))
    def change_table(self, row: Baseline) -> str:
        if not row.changes:
            return self.summary(row)
        return display.change_table(history.changes_of(row), Registry())

    @admin.display(description=_("markers"))
    def marker_table(self, row: Baseline) -> str:
        markers = payload.parse({"markers": row.markers}).markers
        status = Status(State(markers=markers))
        levels = {key: status.registry[key].level_of(value) for key, value in markers.items()}
        return display.marker_table(status, levels) if markers else "-"


def _add_notice_ids(rows: Any) -> None:
    """Set `notice_ids` on each row, with one query."""
    refs = {ref for row in rows for ref in row.source_ref.splitlines()}
    notices = Notification.objects.exclude(source_ref="").filter(
        source_ref__in=refs, recipient_kind="user"
    )
    ids = {(n.instance, n.source_ref): n.pk for n in notices.only("instance", "source_ref")}
    for row in rows:
        wanted = [(row.instance, ref) for ref in row.source_ref.splitlines()]
        row.notice_ids = [ids[pair] for pair in wanted if pair in ids]
