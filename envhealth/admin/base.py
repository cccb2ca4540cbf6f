"""What envhealth's admin pages share."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.translation import gettext

from envhealth.admin.lists import CappedPaginator, List
from envhealth.infra.db import contained
from envhealth.infra.errors import describe


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

    class Media:
        css = {"all": ["envhealth/admin.css"]}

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
        """With logins in another database, the admin outlives ours and says what is wrong."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            with contained():
                return self.list_view(request, extra_context or {})
        except Error as error:
            context = {"cause": describe(error)}
            response = self.page(request, "unavailable", gettext("The database is away"), context)
            response.status_code = 503
            return response

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        title = {"title": capfirst(self.opts.verbose_name_plural)}
        return super().changelist_view(request, title | context)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[List]:
        return List

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> CappedPaginator:
        paginator = CappedPaginator(queryset, per_page, *args, **kwargs)
        page = request.GET.get("p", "")
        if page.isdecimal() and len(page) < 10:
            paginator.cap += max(0, int(page) - 1) * per_page
        return paginator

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
    """As the admin decides it: the permission to change includes that to view."""
    return any(request.user.has_perm(f"envhealth.{to}_{model_name}") for to in ("view", "change"))
