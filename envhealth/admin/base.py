"""What envhealth's admin pages share: permissions, paging, and the instance filter."""

from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db import Error, connections, models
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.functional import cached_property
from django.utils.text import capfirst
from django.utils.translation import gettext, gettext_lazy

from envhealth.admin import display
from envhealth.conf import conf
from envhealth.infra.db import savepoints
from envhealth.infra.errors import describe

M = TypeVar("M", bound=models.Model)

COUNT_AHEAD = 10_000
UNNAMED = "(default)"  # no instance can have this name


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Stops counting `cap` rows past the current page, so that a huge table opens quickly."""

    cap = COUNT_AHEAD

    @cached_property
    def count(self) -> int:
        return int(self.object_list.order_by().values("pk")[: self.cap + 1].count())  # type: ignore[attr-defined]


class CappedChangeList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        try:
            super().get_results(request)
        except IncorrectLookupParameters:
            # An action has emptied this page. Django would start over, without the filters.
            pages = self.model_admin.get_paginator(request, self.queryset, self.list_per_page)
            self.page_num = pages.num_pages
            super().get_results(request)
        if not self.query:  # "N results (Show all)" appears whenever the two counts differ
            self.full_result_count = self.result_count


class InstanceFilter(admin.SimpleListFilter):
    title = gettext_lazy("instance")
    parameter_name = "instance"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = {conf.instance, *_instances_in(model_admin.model)}
        return [(name or UNNAMED, display.instance(name)) for name in sorted(names)]

    def queryset(self, request: HttpRequest, queryset: models.QuerySet[M]) -> models.QuerySet[M]:
        name = self.value()
        return queryset if name is None else queryset.filter(instance=name.removeprefix(UNNAMED))


def _instances_in(model: type[models.Model]) -> list[str]:
    """The distinct instance names, by skipping along the index. DISTINCT would read every row."""
    connection = connections[conf.database]
    table = connection.ops.quote_name(model._meta.db_table)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH RECURSIVE names(name) AS (
                SELECT MIN(instance) FROM {table}
                UNION ALL
                SELECT (SELECT MIN(instance) FROM {table} WHERE instance > name)
                FROM names WHERE name IS NOT NULL
            )
            SELECT name FROM names WHERE name IS NOT NULL
            """
        )
        return [name for (name,) in cursor.fetchall()]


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
        """If our database is down but logins use another, show what is wrong."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            with savepoints():
                return self.list_view(request, extra_context or {})
        except Error as error:
            context = {"cause": describe(error)}
            response = self.page(request, "unavailable", gettext("The database is away"), context)
            response.status_code = 503
            return response

    def list_view(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        title = {"title": capfirst(self.opts.verbose_name_plural)}
        return super().changelist_view(request, title | context)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[CappedChangeList]:
        return CappedChangeList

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
    """Like Django's admin, treat the change permission as including the view permission."""
    return any(request.user.has_perm(f"envhealth.{to}_{model_name}") for to in ("view", "change"))
