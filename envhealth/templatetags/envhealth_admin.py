"""Tags for envhealth's own admin templates. They are not public.

Django imports this module in every project, so it imports the admin only when a tag is used.
"""

from typing import TYPE_CHECKING, Any

from django import template

if TYPE_CHECKING:
    from django.contrib.admin.views.main import ChangeList

    from envhealth.core.phrases import Sentence

register = template.Library()


@register.inclusion_tag("admin/envhealth/overview.html", takes_context=True)
def overview(context: template.RequestContext, *, silences: bool = True) -> dict[str, Any]:
    return _context(context) | {"hide_silences": not silences}


@register.inclusion_tag("admin/envhealth/overview_line.html", takes_context=True)
def overview_line(context: template.RequestContext) -> dict[str, Any]:
    return _context(context)


@register.simple_tag(takes_context=True)
def may_preview(context: template.RequestContext) -> bool:
    from envhealth.admin.base import may_view

    return may_view(context.request, "notification")


@register.filter
def prose(text: str) -> str:
    from envhealth.admin import display

    return display.prose(text)


@register.filter
def sentence(said: "Sentence", url: str = "") -> str:
    from envhealth.admin import display

    return display.sentence(said, url)


@register.inclusion_tag("admin/envhealth/filters.html")
def filter_menus(cl: "ChangeList") -> dict[str, Any]:
    menus = []
    for spec in cl.filter_specs:
        choices = list(spec.choices(cl))  # the first one is "All"
        chosen = next((choice["display"] for choice in choices[1:] if choice["selected"]), "")
        menus.append({"title": spec.title, "choices": choices, "chosen": chosen})
    return {"cl": cl, "menus": menus}


def _context(context: template.RequestContext) -> dict[str, Any]:
    """The overview is shown to anyone who may view notifications, baselines or incidents."""
    from envhealth.admin.base import may_view
    from envhealth.admin.overview import OwnOverview

    names = ("notification", "baseline", "incident")
    may = {name: may_view(context.request, name) for name in names}
    if not any(may.values()):
        return {}
    return {"own": context.get("own") or OwnOverview.read(), "may_view": may}
