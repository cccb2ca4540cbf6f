"""The length of a silence, as people type it."""

import re

from django.utils.translation import gettext as _

from envhealth.core.silence import LONGEST
from envhealth.core.text import shorten
from envhealth.infra.errors import InvalidInputError

_MINUTES = {
    "d(ays?)?|天": 1440,
    "h(ours?|rs?)?|小时": 60,
    "m(in(ute)?s?)?|分钟?": 1,
    "s(ec(ond)?s?)?|秒": 1 / 60,
}


def minutes(text: str) -> float:
    """Such as `90m`, `2h`, `1h 30m`, `1.5 days`."""
    part = r"(\d{1,6}(?:\.\d{1,6})?) *([^\W\d]+) *"
    typed = text.strip().lower()
    parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
    amounts = [
        float(number) * size
        for number, unit in parts
        for names, size in _MINUTES.items()
        if re.fullmatch(names, unit)
    ]
    if len(amounts) != len(parts) or not 0 < sum(amounts) * 60 <= LONGEST:
        shown = shorten(repr(text), 40)
        problem = _("must be like 90m, 2h, 1h30m or 1d, and at most 7 days, not %s.") % shown
        raise InvalidInputError(_("duration"), problem)
    return sum(amounts)
