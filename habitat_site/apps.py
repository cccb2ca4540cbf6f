import logging
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth.signals import user_login_failed
from django.core.handlers.wsgi import WSGIRequest
from django.core.signals import request_started
from django.http import HttpRequest

from envhealth.core.text import one_line


class HabitatSiteConfig(AppConfig):
    name = "habitat_site"

    def ready(self) -> None:
        request_started.connect(drop_unusable_charset)
        user_login_failed.connect(log_failed_login)


def log_failed_login(request: HttpRequest | None = None, **_: Any) -> None:
    """The name that was tried is left out, because people type their password there by mistake."""
    meta = request.META if request else {}
    # The last address is the one that the proxy added. A client can make up the others.
    forwarded = meta.get("HTTP_X_FORWARDED_FOR", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    address = forwarded.rpartition(",")[2].strip() or meta.get("REMOTE_ADDR", "")
    logging.getLogger("habitat_site").warning("A login failed, from %s.", one_line(address[:50]))


def drop_unusable_charset(environ: dict[str, Any] | None = None, **_: Any) -> None:
    """Remove a charset such as rot13 from the request, on which Django would answer 500.

    Django fails while it builds the request, before any middleware or view could step in.
    """
    if environ and "charset" in environ.get("CONTENT_TYPE", "").lower():
        try:
            WSGIRequest(dict(environ))
        except Exception:
            environ["CONTENT_TYPE"] = environ["CONTENT_TYPE"].partition(";")[0]
