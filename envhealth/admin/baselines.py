from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, controls, display, instances
from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.infra.db import never_atomic
from envhealth.infra.errors import EnvhealthError
from envhealth.markers.registry import Registry
from envhealth.models import Baseline, Notification
from envhealth.store import history, status
from envhealth.store.status import read_status


@admin.register(Baseline)
class BaselineAdmin(base.ReadOnlyAdmin):
    list_filter = [base.InstanceFilter, "created_at"]
    ordering = ["-id"]
    sortable_by = ()
    actions = None

    def get_urls(self) -> list[URLPattern]:
        views: dict[str, Callable[[HttpRequest], HttpResponse]] = {
            "check": partial(self.control_view, controls.check),
            "silence": partial(self.control_view, controls.silence),
            "end_silence": partial(self.control_view, controls.end_silence),
            "retire": self.retire_view,
        }
        # With ATOMIC_REQUESTS, the request would lock the database that the tick writes to.
        return [
            path(
                f"{name}/",
                never_atomic(self.admin_site.admin_view(view)),
                name=f"envhealth_baseline_{name}",
            )
            for name, view in views.items()
        ] + super().get_urls()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Baseline]:
        notices = Notification.objects.exclude(source_ref="").filter(
            source_ref=OuterRef("source_ref"), instance=OuterRef("instance"), recipient_kind="user"
        )
        rows: QuerySet[Baseline] = super().get_queryset(request)
        return rows.annotate(notice_id=Subquery(notices.values("pk")[:1]))

    def get_list_display(self, request: HttpRequest) -> Any:
        notice = ["notice"] if base.may_view(request, "notification") else []
        return ["__str__", "instance_name", "summary", *notice, "created"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        notice = ["notice"] if base.may_view(request, "notification") else []
        return ["instance_name", "created", "change_table", *notice, "marker_table"]

    get_readonly_fields = get_fields

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        status = read_status(or_history=True)
        current = {
            "own": Overview(conf.instance, status),
            "others": instances.others(status),
            "can_act": self.has_act_permission(request),
            "silence_form": controls.SilenceForm(status),
        }
        return super().list_view(request, current | context)

    def control_view(
        self, control: Callable[[QueryDict], controls.Outcome], request: HttpRequest
    ) -> HttpResponse:
        """Run a button's action. A GET, as after logging in again, only redirects."""
        if not self.has_act_permission(request):
            raise PermissionDenied
        if request.method != "POST":
            level, text = "info", gettext("Nothing was done yet. Press the button again.")
        else:
            try:
                level, text = control(request.POST)
            except (EnvhealthError, ImproperlyConfigured) as error:
                level, text = "error", gettext("That did not work: %s") % error
        self.message_user(request, text, level)
        return redirect(f"{self.url('baseline_changelist')}?{request.GET.urlencode()}".rstrip("?"))

    def retire_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_act_permission(request):
            raise PermissionDenied
        latest = Baseline.objects.filter(id__in=history.latest_ids())
        names = {name or base.UNNAMED: name for name in latest.values_list("instance", flat=True)}
        name = names.get(request.GET.get("instance", ""), conf.instance)
        if name == conf.instance:
            raise Http404
        facts = {"name": display.instance(name)}
        if request.method != "POST":
            return self.page(request, "baseline/retire", gettext("Retire %(name)s?") % facts, {})
        instances.retire(name)
        self.message_user(request, gettext("%(name)s is retired.") % facts, "success")
        return redirect(self.url("baseline_changelist"))

    @admin.display(description=_("instance"))
    def instance_name(self, row: Baseline) -> str:
        return display.instance(row.instance)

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
            return gettext("A marker has settled, or stayed as it was for long enough to be told")
        return (
            gettext("The values as they stood") if row.revision > 1 else gettext("First baseline")
        )

    @admin.display(description=_("notification"))
    def notice(self, row: Any) -> str:
        if not row.notice_id:
            return gettext("No longer kept") if row.source_ref else "-"
        url = self.url("notification_change", row.notice_id)
        return format_html('<a href="{}">{}</a>', url, gettext("Show the notice"))

    @admin.display(description=_("created"))
    def created(self, row: Baseline) -> str:
        return display.when(row.created_at)

    @admin.display(description=_("changes"))
    def change_table(self, row: Baseline) -> str:
        return (
            display.change_table(history.changes_of(row), Registry())
            if row.changes
            else self.summary(row)
        )

    @admin.display(description=_("markers"))
    def marker_table(self, row: Baseline) -> str:
        state = history.as_state(row)
        return display.marker_table(status.Status(state)) if state else "-"
