"""What envhealth's admin pages share: permissions, search limits and database errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import PermissionDenied
from django.db import Error
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin import display, lists
from envhealth.infra.db import savepoints
from envhealth.infra.errors import describe
from envhealth.models import InstanceRow

MAX_SEARCH_WORDS = 50


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    change_list_template = "admin/envhealth/list.html"
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

    class Media:
        css = {"all": ["envhealth/admin.css"]}
        js = ["envhealth/admin.js"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_act_permission(self, request: HttpRequest) -> bool:
        """The model's change permission allows its actions. Content is never editable."""
        return super().has_change_permission(request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return self.guarded(partial(self.list_view, context=extra_context or {}), request)

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.guarded(super().change_view, request, *args, **kwargs)

    def guarded(
        self, view: Callable[..., HttpResponse], request: HttpRequest, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Check the view permission. If our database fails but logins work, show the cause."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            with savepoints():
                return view(request, *args, **kwargs)
        except Error as error:
            title = gettext("The database gave an error")
            response = self.page(request, "unavailable", title, {"cause": describe(error)})
            response.status_code = 503
            return response

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        title = {"title": capfirst(self.opts.verbose_name_plural)}
        return super().changelist_view(request, title | context)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context["title"] = capfirst(self.opts.verbose_name)
        return super().render_change_form(request, context, *args, **kwargs)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[lists.CappedChangeList]:
        return lists.CappedChangeList

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        try:
            changelist = super().get_changelist_instance(request)
        except (IncorrectLookupParameters, OverflowError) as error:  # such as a date in the year 1
            text = gettext("That filter cannot be used, so all rows are shown.")
            self.message_user(request, text, "error")
            raise IncorrectLookupParameters from error
        self.prepare_rows(changelist.result_list)
        return changelist

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        row = super().get_object(request, *args, **kwargs)
        self.prepare_rows([row] if row else [])
        return row

    def prepare_rows(self, rows: Any) -> None:
        """Look up once what the columns of these rows need, and set it on each row."""

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> lists.CappedPaginator:
        paginator = lists.CappedPaginator(queryset, per_page, *args, **kwargs)
        page = request.GET.get("p", "")
        if page.isdecimal() and len(page) < 10:
            paginator.cap += max(0, int(page) - 1) * per_page
        return paginator

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if len(search_term.split()) > MAX_SEARCH_WORDS:
            text = gettext("A search may have at most %d words.") % MAX_SEARCH_WORDS
            self.message_user(request, text, "error")
            return queryset.none(), False
        found, may_repeat = super().get_search_results(request, queryset, search_term)
        also = self.also_matching(search_term.strip()) if search_term.strip() else None
        return (found | queryset.filter(also) if also else found), may_repeat

    def also_matching(self, search_term: str) -> Q | None:
        """The rows that a search finds besides those in `search_fields`."""
        return None

    def instance_column(self) -> list[str]:
        """For `list_display`. The column is left out while there is only one instance."""
        return ["instance_name"] if len(lists.instances_in(self.model)) > 1 else []

    @admin.display(description=_("instance"))
    def instance_name(self, row: InstanceRow) -> str:
        return display.instance(row.instance)

    def page(
        self, request: HttpRequest, template: str, title: object, context: dict[str, Any]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        shared = self.admin_site.each_context(request)
        shared |= {"title": title, "opts": self.opts, "media": self.media}
        return TemplateResponse(request, f"admin/envhealth/{template}.html", shared | context)

    def url(self, name: str, *args: object, **query: str) -> str:
        return reverse(f"{self.admin_site.name}:envhealth_{name}", args=args, query=query)


def may_view(request: HttpRequest, model_name: str) -> bool:
    """Like Django's admin, treat the change permission as including the view permission."""
    return any(request.user.has_perm(f"envhealth.{to}_{model_name}") for to in ("view", "change"))
