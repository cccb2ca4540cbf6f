"""The prompt's sections and the context as template tags. They take the functions' arguments."""

from collections.abc import Callable
from typing import Any

from django import template
from django.utils.safestring import mark_safe

from envhealth import api

PLAIN_TEXT = (".txt", ".md")

register = template.Library()


def _add_tag(name: str, function: Callable[..., str]) -> None:
    def tag(context: template.Context, *args: Any, **kwargs: Any) -> str:
        # `context.template` is the outermost one, so a prompt inside an HTML page is escaped.
        is_plain = str(getattr(context.template, "name", "")).lower().endswith(PLAIN_TEXT)
        text = function(*args, **kwargs)
        return mark_safe(text) if is_plain else text

    register.simple_tag(tag, takes_context=True, name=name)


for _section in (api.system_prompt, api.env_health_baseline, api.user_activity_stats):
    _add_tag(_section.__name__, _section)
_add_tag("notification_context", lambda *args, **kw: api.notification_context(*args, **kw).text)
