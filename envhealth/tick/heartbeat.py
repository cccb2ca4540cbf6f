"""Fetching HEARTBEAT_URL. The URL is a secret, so no error quotes any part of it."""

import base64
import re
from concurrent.futures import Future
from functools import partial
from urllib.parse import unquote, urlsplit

from django.utils.translation import gettext as _

from envhealth import __version__
from envhealth.conf import conf
from envhealth.core.state import Problems
from envhealth.infra import threads
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget


def start(budget: Budget) -> Future[None] | None:
    if not conf.heartbeat_url:
        return None
    fetch = partial(_fetch, conf.heartbeat_url, max(0.1, budget.left))
    return threads.spawn_exclusive("heartbeat", fetch, budget.left)


def finish(started: Future[None] | None, budget: Budget, problems: Problems) -> None:
    futures = {"heartbeat": started} if started else {}
    for subject, error in threads.failures(futures, budget.for_sending).items():
        problems[subject] = _("Cannot reach HEARTBEAT_URL: %s") % describe(error)


def _fetch(url: str, seconds: float) -> None:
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
        with urlopen(request, timeout=seconds) as response:
            answer, path = response.read(100), urlsplit(response.url).path
    except HTTPError as error:
        error.close()
        raise EnvhealthError(_("it answered with status %d") % error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise EnvhealthError(getattr(reason, "strerror", "") or type(reason).__name__) from None

    if path.rstrip("/") != parts.path.rstrip("/"):
        raise EnvhealthError(_("it redirects to another page, such as a login page"))
    # Healthchecks answers with status 200 also when it has ignored the ping.
    if ignored := re.fullmatch(rb"OK \([a-z ]+\)", answer.strip()):
        raise EnvhealthError(_("it answered %s") % ignored[0].decode())
