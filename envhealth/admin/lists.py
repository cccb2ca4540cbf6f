"""Paging and filters for tables that may have millions of rows."""

from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.db import connections, models
from django.http import HttpRequest
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from envhealth.admin import display
from envhealth.conf import conf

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
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        found: dict[str, Any] = super().get_filters_params(params)
        if any("\0" in value for values in found.values() for value in values):
            raise IncorrectLookupParameters  # PostgreSQL would answer with an error
        return found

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
    title = _("instance")
    parameter_name = "instance"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = instances_in(model_admin.model)
        return [(name or UNNAMED, display.instance(name)) for name in names]

    def queryset(self, request: HttpRequest, queryset: models.QuerySet[M]) -> models.QuerySet[M]:
        name = self.value()
        return queryset if name is None else queryset.filter(instance=name.removeprefix(UNNAMED))


def requested_instance(request: HttpRequest) -> str:
    """The instance in the query string. Without one, it is this one."""
    return request.GET.get("instance", conf.instance).removeprefix(UNNAMED)


def chosen_instance(request: HttpRequest, model: type[models.Model]) -> str:
    """The instance in the query string if it has rows, and otherwise this one."""
    name = requested_instance(request)
    return name if name in instances_in(model) else conf.instance


def instances_in(model: type[models.Model]) -> list[str]:
    """This instance, and the others that have rows."""
    return sorted({conf.instance, *distinct(model, "instance")})


def distinct(model: type[models.Model], column: str) -> list[str]:
    """The values of an indexed column, by skipping along the index. DISTINCT reads every row."""
    connection = connections[conf.database]
    table, column = map(connection.ops.quote_name, (model._meta.db_table, column))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH RECURSIVE names(name) AS (
                SELECT MIN({column}) FROM {table}
                UNION ALL
                SELECT (SELECT MIN({column}) FROM {table} WHERE {column} > name)
                FROM names WHERE name IS NOT NULL
            )
            SELECT name FROM names WHERE name IS NOT NULL
            """
        )
        return [name for (name,) in cursor.fetchall()]
