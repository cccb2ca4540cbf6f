"""What the three lists share."""

from datetime import datetime
from typing import Any, TypeVar

from django.contrib import admin
from django.core.paginator import Paginator
from django.db import connections, models
from django.http import HttpRequest
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.timesince import timesince
from django.utils.translation import gettext, gettext_lazy

from envhealth import clock
from envhealth.conf import conf

M = TypeVar("M", bound=models.Model)

COUNT_AHEAD = 10_000
UNNAMED = "(default)"  # no instance can have this name


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts only so far past the present page, so that a huge table opens as fast as any."""

    cap = COUNT_AHEAD

    @cached_property
    def count(self) -> int:
        return int(self.object_list.order_by().values("pk")[: self.cap + 1].count())  # type: ignore[attr-defined]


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

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> CappedPaginator:
        paginator = CappedPaginator(queryset, per_page, *args, **kwargs)
        page = request.GET.get("p", "")
        if page.isdecimal() and len(page) < 10:
            paginator.cap += max(0, int(page) - 1) * per_page
        return paginator

    def page_context(self, request: HttpRequest, title: object) -> dict[str, Any]:
        shared = self.admin_site.each_context(request)
        return shared | {"title": title, "opts": self.opts, "media": self.media}


class InstanceFilter(admin.SimpleListFilter):
    title = gettext_lazy("instance")
    parameter_name = "instance"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = {conf.instance, *instances_in(model_admin.model)}
        return [(name or UNNAMED, instance_label(name)) for name in sorted(names)]

    def queryset(self, request: HttpRequest, queryset: models.QuerySet[M]) -> models.QuerySet[M]:
        name = self.value()
        return queryset if name is None else queryset.filter(instance=name.removeprefix(UNNAMED))


def instances_in(model: type[models.Model]) -> list[str]:
    """Hop along the index from one name to the next; DISTINCT would read every row."""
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


def instance_label(name: str) -> str:
    return name or gettext("(default)")


def age(moment: datetime | float) -> str:
    if clock.now() - clock.local(moment).timestamp() < 60:
        return gettext("just now")
    return gettext("%(time)s ago") % {"time": timesince(clock.local(moment), depth=1)}


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return "-"
    return format_html(
        '<time datetime="{}">{}</time> <span class="eh-quiet">({})</span>',
        clock.iso(moment),
        clock.stamp(moment),
        age(moment),
    )
