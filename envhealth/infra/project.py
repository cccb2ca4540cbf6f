"""Which project this is. Several may share one HOME or one Redis, and must not share a state.

The first project to use a HOME, or a Redis, leaves its name there and keeps the plain names of the
files or keys. Any other adds its own name to them.
"""

import hashlib
import os
import re
from functools import lru_cache

from django.conf import settings

from envhealth.conf import conf

READY_SITE = "habitat_site.urls"


def name() -> str:
    """Such as `mysite-3f9a1c`. The ready site is one project, whatever its database."""
    urlconf = getattr(settings, "ROOT_URLCONF", None)
    if urlconf == READY_SITE:
        return "habitat_site"
    database = settings.DATABASES[conf.database]
    is_file = "sqlite" in database.get("ENGINE", "")
    module = urlconf if isinstance(urlconf, str) else ""
    return _name(module, str(database.get("NAME", "")), is_file)


def suffix(first: bytes | None, otherwise: str = "") -> str:
    """What this project adds to its names in a store that says `first`, or that says nothing."""
    if not first:
        return otherwise
    return "" if first == name().encode() else name()


@lru_cache(maxsize=8)
def _name(urlconf: str, database: str, is_file: bool) -> str:
    identity = f"{urlconf}\0{os.path.realpath(database) if is_file else database}"
    package = re.sub(r"[^A-Za-z0-9_]", "", urlconf.partition(".")[0])[:20] or "project"
    return f"{package}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:6]}"
