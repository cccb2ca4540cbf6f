"""Django fails to build a request that names a charset such as rot13, before any view is asked."""

from typing import Any

from django.core.handlers.wsgi import WSGIRequest


def drop_if_unusable(environ: dict[str, Any] | None = None, **_: Any) -> None:
    """A receiver of `request_started`. It changes only a request that would have got a 500."""
    if environ and "charset" in environ.get("CONTENT_TYPE", "").lower():
        try:
            WSGIRequest(dict(environ))
        except Exception:
            environ["CONTENT_TYPE"] = environ["CONTENT_TYPE"].partition(";")[0]
