"""Django's pages for users and groups, with the names of envhealth's permissions translated."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, Permission, User
from django.http import HttpRequest

from envhealth.admin.base import PERMISSION_NAMES


class TranslatedPermissions(admin.ModelAdmin):  # type: ignore[type-arg]
    def formfield_for_manytomany(
        self, db_field: Any, request: HttpRequest | None = None, **kwargs: Any
    ) -> Any:
        field: Any = super().formfield_for_manytomany(db_field, request, **kwargs)  # type: ignore[arg-type]
        if db_field.related_model is Permission:
            field.label_from_instance = _label
        return field


def _label(permission: Permission) -> str:
    """Django stores a permission's name in English, and shows it as it is stored."""
    name = PERMISSION_NAMES.get(permission.codename, permission.name)
    return f"{permission.content_type} | {name}"


admin.site.unregister([User, Group])


@admin.register(User)
class SiteUserAdmin(TranslatedPermissions, UserAdmin):  # type: ignore[type-arg]
    pass


@admin.register(Group)
class SiteGroupAdmin(TranslatedPermissions, GroupAdmin):
    pass
