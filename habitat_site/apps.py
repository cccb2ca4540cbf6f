from typing import Any

from django.apps import AppConfig
from django.core.handlers.wsgi import WSGIRequest
from django.core.signals import request_started


class HabitatSiteConfig(AppConfig):
    name = "habitat_site"

    def ready(self) -> None:
        request_started.connect(drop_unusable_charset)


def drop_unusable_charset(environ: dict[str, Any] | None = None, **_: Any) -> None:
    """Remove a charset such as rot13 from the request, on which Django would answer 500.

    Django fails while it builds the request, before any middleware or view could step in.
    """
    if environ and "charset" in environ.get("CONTENT_TYPE", "").lower():
        try:
            WSGIRequest(dict(environ))
        except Exception:
            environ["CONTENT_TYPE"] = environ["CONTENT_TYPE"].partition(";")[0]
