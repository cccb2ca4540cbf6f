"""The person's own notices, the agent's inbox, and the preview of what the agent is given."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin.notifications import InboxAdmin
from envhealth.infra import validate
from envhealth.models import AgentNotification, Notification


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
        from envhealth.agent.preview import preview  # every tick's process loads the admin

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
