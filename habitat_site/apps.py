import logging
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest

from envhealth.core.text import one_line


class HabitatSiteConfig(AppConfig):
    name = "habitat_site"

    def ready(self) -> None:
        user_login_failed.connect(log_failed_login)


def log_failed_login(request: HttpRequest | None = None, **_: Any) -> None:
    """The name that was tried is left out, because people type their password there by mistake."""
    meta = request.META if request else {}
    # The last address is the one that the proxy added. A client can make up the others.
    forwarded = meta.get("HTTP_X_FORWARDED_FOR", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    address = forwarded.rpartition(",")[2].strip() or meta.get("REMOTE_ADDR", "")
    logging.getLogger("habitat_site").warning("A login failed, from %s.", one_line(address[:50]))
