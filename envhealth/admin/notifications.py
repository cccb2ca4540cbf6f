from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from envhealth import clock
from envhealth.admin import base, tables
from envhealth.baseline import status
from envhealth.errors import InvalidInputError
from envhealth.inbox import payload
from envhealth.markers.registry import Registry
from envhealth.models import Notification
from envhealth.prompts import system
from envhealth.prompts.context import notification_context


class ReadFilter(admin.SimpleListFilter):
    title = _("read state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("unread", gettext("Unread")), ("read", gettext("Read"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() not in ("unread", "read"):
            return queryset
        return queryset.filter(read_at__isnull=self.value() == "unread")


@admin.register(Notification)
class NotificationAdmin(base.ReadOnlyAdmin):
    list_display = ["severity_badge", "headline", "state", "recipient", "age"]
    list_display_links = ["headline"]
    list_filter = [
        "recipient_kind",
        ReadFilter,
        "severity",
        "source_kind",
        base.InstanceFilter,
        "created_at",
    ]
    search_fields = ["title", "body", "source_ref"]
    ordering = ["-created_at", "-id"]
    actions = ["mark_read", "mark_unread"]

    def get_urls(self) -> list[URLPattern]:
        preview = self.admin_site.admin_view(self.preview_view)
        return [path("preview/", preview, name="envhealth_preview"), *super().get_urls()]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        content = "changes" if obj and payload.changes_in(obj.payload) else "text"
        return [
            "severity_badge",
            content,
            "recipient",
            "created",
            "read",
            "source_kind",
            "source_ref",
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.get_fields(request, obj)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": gettext("Notifications"), "stale": status.read(local_only=True).stale}
        return super().changelist_view(request, context | (extra_context or {}))

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context |= {"title": gettext("Notification"), "can_mark": self.has_act_permission(request)}
        return super().render_change_form(request, context, *args, **kwargs)

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        conversation = request.GET.get("conversation", "")
        context = self.page_context(request, gettext("What the agent is given"))
        context |= {"conversation": conversation, "notices": notification_context().text}
        try:
            context["prompt"] = system.prompt(conversation, freeze=False)
        except InvalidInputError as error:
            context["error"] = str(error)
        return TemplateResponse(request, "admin/envhealth/preview.html", context)

    @admin.action(description=_("Mark as read"), permissions=["act"])
    def mark_read(self, request: HttpRequest, queryset: QuerySet[Notification]) -> None:
        count = queryset.filter(read_at=None).update(read_at=timezone.now())
        text = ngettext(
            "%d notification marked as read.", "%d notifications marked as read.", count
        )
        self.message_user(request, text % count, "success")

    @admin.action(description=_("Mark as unread"), permissions=["act"])
    def mark_unread(self, request: HttpRequest, queryset: QuerySet[Notification]) -> None:
        count = queryset.exclude(read_at=None).update(read_at=None)
        text = ngettext(
            "%d notification marked as unread.", "%d notifications marked as unread.", count
        )
        self.message_user(request, text % count, "success")

    @admin.display(description=_("severity"), ordering="-severity_rank")
    def severity_badge(self, row: Notification) -> str:
        badge = '<span class="eh-badge eh-{}">{}</span>'
        return format_html(badge, row.severity, row.get_severity_display())

    @admin.display(description=_("title"))
    def headline(self, row: Notification) -> str:
        return format_html(
            '<span class="eh-{}">{}</span>', "read" if row.read_at else "unread", row
        )

    @admin.display(description=_("read state"))
    def state(self, row: Notification) -> str:
        if row.read_at:
            return format_html('<span class="eh-quiet">{}</span>', gettext("Read"))
        return format_html('<span class="eh-dot">{}</span>', gettext("Unread"))

    @admin.display(description=_("recipient"))
    def recipient(self, row: Notification) -> str:
        kind = row.get_recipient_kind_display()
        return f"{kind} · {row.instance}" if row.instance else kind

    @admin.display(description=_("age"), ordering="-created_at")
    def age(self, row: Notification) -> str:
        return format_html(
            '<span title="{at}">{age}</span><time class="eh-quiet" datetime="{iso}">{at}</time>',
            age=base.age(row.created_at),
            iso=clock.iso(row.created_at),
            at=clock.stamp(row.created_at),
        )

    @admin.display(description=_("changes"))
    def changes(self, row: Notification) -> str:
        return tables.changes(payload.changes_in(row.payload), Registry())

    @admin.display(description=_("body"))
    def text(self, row: Notification) -> str:
        return format_html('<span class="eh-text">{}</span>', row.body or "-")

    @admin.display(description=_("created"))
    def created(self, row: Notification) -> str:
        return base.when(row.created_at)

    @admin.display(description=_("read at"))
    def read(self, row: Notification) -> str:
        return base.when(row.read_at) if row.read_at else self.state(row)
