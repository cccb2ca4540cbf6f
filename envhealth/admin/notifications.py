"""The user's inbox, the agent's inbox, and the preview of what the agent is given."""

import re
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Max, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import base, display, lists, related, stored, trouble
from envhealth.conf import conf
from envhealth.infra import validate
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
    list_display_links = ["headline"]
    list_filter = [ReadFilter, "severity", "source_kind", lists.InstanceFilter, "created_at"]
    search_fields = ["title", "body"]
    ordering = ["-created_at", "-id"]
    actions = ["mark_read", "mark_unread"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return base.may_view(request, "notification")

    def has_act_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("envhealth.change_notification")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        return super().get_queryset(request).filter(recipient_kind=self.recipient_kind)

    def get_list_display(self, request: HttpRequest) -> Any:
        return ["severity_badge", "headline", *self.instance_column(), "state", "created"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        changes = []
        if obj and payload.parse(obj.payload).changes:
            changes.append("changes")
            if base.may_view(request, "incident"):
                changes.append("incidents")
            if base.may_view(request, "baseline"):
                changes.append("revisions")
        rest = ["instance_name", "created", "read", "id", "source_kind", "source_ref"]
        return ["severity_badge", "text", *changes, *rest]

    get_readonly_fields = get_fields

    def also_matching(self, search_term: str) -> Q | None:
        """Ids as the agent is given them, such as `[id:12]` or `ids: 12, 13`, and references."""
        if re.fullmatch(r"(?i)(?:unread|ids?|[0-9\s,:：\[\]()])+", search_term):
            return Q(pk__in=re.findall(r"[0-9]{1,18}", search_term)[: base.MAX_SEARCH_WORDS])
        # Part of a tick's reference would match by chance: all have one prefix, and then a hash.
        return Q(source_ref=search_term) | Q(source_kind="host", source_ref__icontains=search_term)

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        return super().list_view(request, context | {"newest_id": _newest_id()})

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context["can_mark"] = self.has_act_permission(request)
        return super().render_change_form(request, context, *args, **kwargs)

    def response_action(
        self, request: HttpRequest, queryset: QuerySet[Notification], *args: Any, **kwargs: Any
    ) -> Any:
        """Act on what the person saw, and not on what matches the filters by now."""
        if request.POST.get("select_across", "0") == "0":
            queryset = self.get_queryset(request)
        else:
            queryset = queryset.filter(pk__lte=_newest_seen(request))
        return super().response_action(request, queryset, *args, **kwargs)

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
            '<span class="eh-{}">{}</span> <span class="eh-quiet eh-value">{}</span>',
            "read" if row.read_at else "unread",
            display.prose(row.title),
            f"id:{row.pk}" if row.recipient_kind == "agent" else "",
        )

    @admin.display(description=_("read state"))
    def state(self, row: Notification) -> str:
        if row.read_at:
            return format_html('<span class="eh-quiet eh-value">{}</span>', gettext("Read"))
        return format_html('<span class="eh-dot eh-value">{}</span>', gettext("Unread"))

    @admin.display(description=_("changes"))
    def changes(self, row: Notification) -> str:
        registry = stored.status(row.instance).registry
        return display.change_table(payload.parse(row.payload).changes, registry)

    @admin.display(description=_("body"))
    def text(self, row: Notification) -> str:
        return format_html('<span class="eh-text">{}</span>', display.prose(row.body or "-"))

    @admin.display(description=_("incidents"))
    def incidents(self, row: Notification) -> str:
        status = stored.status(row.instance)
        lines = [
            (self.url("incident_change", i.pk), display.prose(trouble.story(i, status).gist))
            for i in related.incidents_of(row)
        ]
        return display.links(lines) or "-"

    @admin.display(description=_("revisions"))
    def revisions(self, row: Notification) -> str:
        found = Baseline.objects.filter(instance=row.instance, source_ref__contains=row.source_ref)
        rows = found.only("revision").order_by("id") if row.source_ref else []
        links = display.links((self.url("baseline_change", r.pk), r) for r in rows)
        return links or gettext("No longer kept")

    @admin.display(description=_("created"), ordering="-created_at")
    def created(self, row: Notification) -> str:
        return display.when(row.created_at)

    @admin.display(description=_("read at"))
    def read(self, row: Notification) -> str:
        return display.when(row.read_at) if row.read_at else self.state(row)


def _newest_id() -> int:
    return Notification.objects.aggregate(newest=Max("id"))["newest"] or 0


def _newest_seen(request: HttpRequest) -> int:
    """The newest notice's id when the page with the form was drawn."""
    seen = request.POST.get("newest_id", "")
    return int(seen) if re.fullmatch(r"[0-9]{1,18}", seen) else _newest_id()


class PreviewForm(forms.Form):
    conversation = forms.CharField(
        label=_("Conversation"), required=False, max_length=validate.KEY, strip=False
    )


@admin.register(Notification)
class NotificationAdmin(InboxAdmin):
    recipient_kind = "user"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(partial(self.guarded, self.preview_view))
        return [path("preview/", view, name="envhealth_preview"), *super().get_urls()]

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        # imported late, because every tick loads the admin
        from envhealth.agent.preview import preview

        form = PreviewForm(request.GET, label_suffix="")
        context: dict[str, Any] = {
            "form": form,
            "instance": display.instance(conf.instance),
            "instance_filter": conf.instance or lists.UNNAMED,
        }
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
            "newest_id": _newest_seen(request),
            "fields": [(name, value) for name in kept for value in request.POST.getlist(name)],
        }
        title = gettext("Take these notices from the agent?")
        return self.page(request, "notification/confirm", title, context)
