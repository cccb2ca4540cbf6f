"""The user's inbox, the agent's inbox, and the preview of what the agent is given."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display
from envhealth.infra import validate
from envhealth.markers.registry import Registry
from envhealth.models import AgentNotification, Baseline, Notification
from envhealth.store import payload


class ReadFilter(admin.SimpleListFilter):
    title = _("read state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("unread", gettext("Unread")), ("read", gettext("Read"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() not in ("unread", "read"):
            return queryset
        return queryset.filter(read_at__isnull=self.value() == "unread")


class InboxAdmin(base.ReadOnlyAdmin):
    """One recipient's notices. The permissions of Notification govern both inboxes."""

    recipient_kind: str

    change_list_template = "admin/envhealth/notification/change_list.html"
    change_form_template = "admin/envhealth/notification/change_form.html"
    list_display = ["severity_badge", "headline", "state", "created"]
    list_display_links = ["headline"]
    list_filter = [ReadFilter, "severity", "source_kind", base.InstanceFilter, "created_at"]
    search_fields = ["title", "body", "source_ref"]
    ordering = ["-created_at", "-id"]
    actions = ["mark_read", "mark_unread"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return base.may_view(request, "notification")

    def has_act_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("envhealth.change_notification")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        return super().get_queryset(request).filter(recipient_kind=self.recipient_kind)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        content = "changes" if obj and payload.parse(obj.payload).changes else "text"
        revision = (
            ["revision"] if content == "changes" and base.may_view(request, "baseline") else []
        )
        rest = ["instance_name", "created", "read", "source_kind", "source_ref"]
        return ["severity_badge", content, *revision, *rest]

    get_readonly_fields = get_fields

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        title = capfirst(self.opts.verbose_name)
        context |= {"title": title, "can_mark": self.has_act_permission(request)}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.action(description=_("Mark as read"), permissions=["act"])
    def mark_read(self, request: HttpRequest, queryset: QuerySet[Notification]) -> Any:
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
        return display.badge(row.severity)

    @admin.display(description=_("title"))
    def headline(self, row: Notification) -> str:
        return format_html(
            '<span class="eh-{}">{}</span> <span class="eh-quiet">{}</span>',
            "read" if row.read_at else "unread",
            display.prose(row.title),
            row.instance,
        )

    @admin.display(description=_("read state"))
    def state(self, row: Notification) -> str:
        if row.read_at:
            return format_html('<span class="eh-quiet eh-value">{}</span>', gettext("Read"))
        return format_html('<span class="eh-dot eh-value">{}</span>', gettext("Unread"))

    @admin.display(description=_("instance"))
    def instance_name(self, row: Notification) -> str:
        return display.instance(row.instance)

    @admin.display(description=_("changes"))
    def changes(self, row: Notification) -> str:
        return display.change_table(payload.parse(row.payload).changes, Registry())

    @admin.display(description=_("body"))
    def text(self, row: Notification) -> str:
        return format_html('<span class="eh-text">{}</span>', row.body or "-")

    @admin.display(description=_("revision"))
    def revision(self, row: Notification) -> str:
        notices = Baseline.objects.filter(instance=row.instance, source_ref=row.source_ref)
        if not (found := notices.exclude(source_ref="").order_by("id").last()):
            return gettext("No longer kept")
        return format_html('<a href="{}">{}</a>', self.url("baseline_change", found.pk), found)

    @admin.display(description=_("created"), ordering="-created_at")
    def created(self, row: Notification) -> str:
        return display.when(row.created_at)

    @admin.display(description=_("read at"))
    def read(self, row: Notification) -> str:
        return display.when(row.read_at) if row.read_at else self.state(row)


class PreviewForm(forms.Form):
    conversation = forms.CharField(
        label=_("Conversation"), required=False, max_length=validate.KEY, strip=False
    )


@admin.register(Notification)
class NotificationAdmin(InboxAdmin):
    recipient_kind = "user"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.preview_view)
        return [path("preview/", view, name="envhealth_preview"), *super().get_urls()]

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        # imported late, because every tick loads the admin
        from envhealth.agent.preview import preview

        form = PreviewForm(request.GET, label_suffix="")
        context: dict[str, Any] = {"form": form}
        if form.is_valid():
            key = form.cleaned_data["conversation"]
            key = key if key.strip() else ""
            context |= {"key": key, "given": preview(key)}
        return self.page(request, "preview", gettext("What the agent is given"), context)


@admin.register(AgentNotification)
class AgentInboxAdmin(InboxAdmin):
    recipient_kind = "agent"

    @admin.action(description=_("Mark as read for the agent…"), permissions=["act"])
    def mark_read(self, request: HttpRequest, queryset: QuerySet[Notification]) -> Any:
        """The agent will never be given these notices, so the person is asked first."""
        if request.POST.get("confirmed"):
            return super().mark_read(request, queryset)
        unread = queryset.filter(read_at=None)
        kept = ("action", "select_across", "_selected_action")
        context = {
            "count": unread.count(),
            "examples": unread[:10],
            "fields": [(name, value) for name in kept for value in request.POST.getlist(name)],
        }
        title = gettext("Take these notices from the agent?")
        return self.page(request, "notification/confirm", title, context)
