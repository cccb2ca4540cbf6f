"""Rendering the prompt templates, and escaping the text that goes into them."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine, Template, TemplateDoesNotExist, engines
from django.template.backends.django import DjangoTemplates
from django.utils.translation import gettext as _

from envhealth.core.text import one_line, shorten, storable

_TAG = re.compile(
    r"<(?=[A-Za-z/!?]|[\W_]{0,20}(?:env_health|user_activity|notification_context|now>))",
    re.IGNORECASE,
)
_ENTRY = re.compile(r"\[(?=\W{0,20}id\W{0,20}[:：])", re.IGNORECASE)


def as_data(value: object, limit: int) -> str:
    """Escape text into one line that cannot open a tag or fake an `[id:` entry. `<1GiB` is kept."""
    lines = storable(str(value)[: limit * 4]).splitlines()
    text = " | ".join(one_line(line) for line in lines if line.strip())
    return shorten(_ENTRY.sub("(", _TAG.sub("‹", text)), limit)


def render(name: str, context: dict[str, Any]) -> str:
    """Return plain text and not a SafeString, so that a host's template can still escape it."""
    template = _find(f"envhealth/prompts/{name}.txt")
    lines = template.render(Context(context, autoescape=False, use_l10n=False)).splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip())


def tagged(number: int, text: str) -> str:
    """Text for `shown`. The tag comes first, so that it outlasts a filter that cuts the text."""
    return f"\0{number}\0{text}"


def shown(name: str, context: dict[str, Any]) -> set[int]:
    """The numbers of the tagged texts that the template shows. No text from outside has a NUL."""
    return {int(number) for number in re.findall(r"\0([0-9]+)\0", render(name, context))}


def as_many_as_fit(limit: int, items: list[str]) -> list[str]:
    """As many whole items as fit in `limit` characters, and then a count of the others."""
    kept: list[str] = []
    for item in items:
        if (limit := limit - len(item) - 3) < 0:
            return [*kept, _("and %(count)d more") % {"count": len(items) - len(kept)}]
        kept.append(item)
    return kept


def _find(name: str) -> Template:
    for backend in engines.all():
        if isinstance(backend, DjangoTemplates):
            try:
                return backend.engine.get_template(name)
            except TemplateDoesNotExist:
                continue
    return _own_engine().get_template(name)


@cache
def _own_engine() -> Engine:
    """For a host that has no template engine, or one that does not look in apps."""
    folder = Path(__file__).parents[1] / "templates"
    return Engine(dirs=[str(folder)], libraries={"i18n": "django.templatetags.i18n"})
