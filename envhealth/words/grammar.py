"""Joining phrases into sentences, with the punctuation of the active language."""

import re
from collections.abc import Iterable

from django.utils.translation import gettext as _

# Chinese puts a space beside a Latin label or value, and none beside a Chinese one.
_STRAY_SPACE = re.compile(
    "(?<=[\u4e00-\u9fff）]) (?=[\u4e00-\u9fff])|(?<=[。，；：]) | (?=[。，；：（）])"
)


def tidy(text: str) -> str:
    return _STRAY_SPACE.sub("", text)


def clauses(*parts: str) -> str:
    """`one; two`, without those that are empty."""
    return _("; ").join(filter(None, parts))


def annotated(text: str, notes: Iterable[str]) -> str:
    """`text (one; two)`"""
    listed = _("; ").join(dict.fromkeys(note.removesuffix(".") for note in notes if note))
    return _("%(text)s (%(notes)s)") % {"text": text, "notes": listed} if listed else text


def explained(text: str, cause: str) -> str:
    """`text: cause`"""
    if not cause:
        return text
    return _("%(label)s: %(value)s") % {"label": text, "value": cause}


def sentence(text: str) -> str:
    return tidy(_("%s.") % text.rstrip(".。"))
