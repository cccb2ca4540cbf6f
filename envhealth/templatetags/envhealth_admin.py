"""Tags for envhealth's own admin templates. They are not public."""

from typing import Any

from django import template

from envhealth.admin.base import may_view
from envhealth.admin.overview import Overview
from envhealth.conf import conf
from envhealth.store.status import read_status

register = template.Library()


@register.inclusion_tag("admin/envhealth/overview.html", takes_context=True)
def overview(context: template.RequestContext) -> dict[str, Any]:
    return _context(context)


@register.inclusion_tag("admin/envhealth/overview_line.html", takes_context=True)
def overview_line(context: template.RequestContext) -> dict[str, Any]:
    return _context(context)


@register.simple_tag(takes_context=True)
def may_preview(context: template.RequestContext) -> bool:
    return may_view(context.request, "notification")


def _context(context: template.RequestContext) -> dict[str, Any]:
    """The overview is shown to anyone who may view notifications or baselines."""
    may = {name: may_view(context.request, name) for name in ("notification", "baseline")}
    if not any(may.values()):
        return {}
    own = context.get("own") or Overview(conf.instance, read_status(or_history=True))
    return {"own": own, "may_view": may}
