"""A request to HEARTBEAT_URL, so that a service outside notices when everything is dead."""

import base64
from urllib.parse import unquote, urlsplit

from django.utils.translation import gettext as _

from envhealth import __version__
from envhealth.infra.errors import EnvhealthError


def send(url: str, seconds: float) -> None:
    """The URL is a secret, so no error quotes any part of it."""
    from http.client import HTTPException
    from urllib.request import HTTPError, Request, urlopen

    parts = urlsplit(url)
    credentials, _at, host = parts.netloc.rpartition("@")
    headers = {"User-Agent": f"envhealth/{__version__}"}
    request = Request(parts._replace(netloc=host).geturl(), headers=headers)
    if credentials:
        secret = base64.b64encode(unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    try:
        urlopen(request, timeout=seconds).close()
    except HTTPError as error:
        error.close()
        raise EnvhealthError(_("it answered with status %d") % error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise EnvhealthError(getattr(reason, "strerror", "") or type(reason).__name__) from None
