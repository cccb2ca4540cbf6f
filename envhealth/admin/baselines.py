from typing import Any

from django.contrib import admin
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from envhealth import clock
from envhealth.admin import base, present, tables
from envhealth.baseline import status
from envhealth.conf import conf
from envhealth.errors import EnvhealthError
from envhealth.inbox import wording
from envhealth.markers.registry import Registry
from envhealth.models import Baseline
from envhealth.servers.database import never_atomic
from envhealth.tick.run import run_tick

OUTCOMES = {
    "baseline_init": _("Checked. The present is now the baseline."),
    "quiet": _("Checked. There is nothing to tell."),
    "notified": _("Checked, and told: %(title)s"),
    "deduped": _("Checked. This had been told already: %(title)s"),
    "held": _("Checked. Held until the inbox can be written: %(title)s"),
    "busy": _("Another tick is running. Reload in a moment."),
}


@admin.register(Baseline)
class BaselineAdmin(base.ReadOnlyAdmin):
    list_display = ["__str__", "instance_name", "summary", "notices", "created"]
    list_filter = [base.InstanceFilter, "created_at"]
    ordering = ["-id"]
    sortable_by = ()
    actions = None
    fields = readonly_fields = (
        "instance_name",
        "created",
        "change_table",
        "notices",
        "marker_table",
    )

    def get_urls(self) -> list[URLPattern]:
        # A request's transaction would hold the very database that the tick writes to.
        check = never_atomic(self.admin_site.admin_view(require_POST(self.check_view)))
        return [path("check/", check, name="envhealth_baseline_check"), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        own, registry = status.read(), Registry()
        others = present.other_instances(own)
        context = {
            "title": gettext("Baselines"),
            "own": present.describe(conf.instance, own, registry),
            "others": [present.describe(name, known, registry) for name, known in others.items()],
            "can_check": self.has_act_permission(request),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def check_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_act_permission(request):
            raise PermissionDenied
        try:
            result = run_tick()
        except (EnvhealthError, ImproperlyConfigured) as error:
            self.message_user(request, str(error), "error")
        else:
            text = OUTCOMES[result.action] % {"title": wording.title(result.changes, Registry())}
            calm = result.action in ("baseline_init", "quiet")
            self.message_user(request, text, "success" if calm else "warning")
            if result.unsaved:
                self.message_user(request, result.unsaved, "error")
        return redirect(f"{self.admin_site.name}:envhealth_baseline_changelist")

    @admin.display(description=_("instance"))
    def instance_name(self, row: Baseline) -> str:
        return base.instance_label(row.instance)

    @admin.display(description=_("changes"))
    def summary(self, row: Baseline) -> str:
        if not row.changes:
            return gettext("No marker moved") if row.revision > 1 else gettext("First baseline")
        registry = Registry()
        lines = [
            (
                registry.label(change["key"]),
                tables.shown(change["before"]),
                tables.shown(change["after"]),
            )
            for change in row.changes
        ]
        return format_html_join("", "<div>{}: {} → {}</div>", lines)

    @admin.display(description=_("notifications"))
    def notices(self, row: Baseline) -> str:
        if not row.source_ref:
            return "-"
        url = reverse(
            f"{self.admin_site.name}:envhealth_notification_changelist",
            query={"instance": row.instance or base.UNNAMED, "source_ref": row.source_ref},
        )
        return format_html('<a href="{}">{}</a>', url, gettext("Show notices"))

    @admin.display(description=_("created"))
    def created(self, row: Baseline) -> str:
        return clock.stamp(row.created_at)

    @admin.display(description=_("changes"))
    def change_table(self, row: Baseline) -> str:
        return tables.changes(row.changes, Registry()) if row.changes else self.summary(row)

    @admin.display(description=_("markers"))
    def marker_table(self, row: Baseline) -> str:
        return tables.markers(row.markers, Registry())
