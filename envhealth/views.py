"""The HTTP API: JSON views over `envhealth.api`, behind a bearer token."""

import hmac
import logging
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, RequestDataTooBig, TooManyFieldsSent
from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.csrf import csrf_exempt

from envhealth import api
from envhealth.agent import tools
from envhealth.conf import conf
from envhealth.core import text
from envhealth.infra import request_timeout, validate
from envhealth.infra.db import explain, never_atomic
from envhealth.infra.errors import InvalidInputError, describe
from envhealth.infra.threads import OverrunError
from envhealth.markers.calls import jobs

MAX_BODY = 2 << 20

View = Callable[[HttpRequest], dict[str, Any]]

logger = logging.getLogger("envhealth")


def endpoint(**views: View) -> Callable[[HttpRequest], JsonResponse]:
    """Build a Django view from one function for each HTTP method, as in `endpoint(GET=status)`."""

    @csrf_exempt
    def respond(request: HttpRequest) -> JsonResponse:
        response = _respond(request, views)
        add_never_cache_headers(response)
        return response

    # The token replaces a login, which would need the database.
    respond.login_required = False  # type: ignore[attr-defined]
    return never_atomic(respond)


def fields(request: HttpRequest, *required: str, optional: tuple[str, ...] = ()) -> dict[str, Any]:
    """Parse the body as a JSON object with these fields and no others.

    The API checks the values.
    """
    parameters(request)
    length = request.headers.get("Content-Length", "")
    if (length.isdecimal() and int(length[:20]) > MAX_BODY) or len(request.body) > MAX_BODY:
        raise RequestDataTooBig
    try:
        body = msgspec.json.decode(text.decode(request.body))
    except RecursionError:
        raise InvalidInputError("body", "is nested too deeply.") from None
    except ValueError as error:
        raise InvalidInputError("body", f"is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InvalidInputError("body", "must be a JSON object.")
    names = (*required, *optional)
    for name in required:
        if name not in body:
            raise InvalidInputError(name, "is missing.")
    for name in body.keys() - set(names):
        raise InvalidInputError(text.shorten(name, 40), f"is not one of {', '.join(names)}.")
    return body


def parameters(request: HttpRequest, *names: str) -> dict[str, Any]:
    """Parse the query, which may have these parameters and no others."""
    found: dict[str, Any] = {}
    for name, values in request.GET.lists():
        if name not in names:
            taken = f"one of {', '.join(names)}" if names else "a parameter here"
            raise InvalidInputError(text.shorten(name, 40), f"is not {taken}.")
        if len(values) > 1:
            raise InvalidInputError(name, "is given more than once.")
        found[name] = _PARSERS.get(name, lambda name, value: value or None)(name, values[0])
    return found


def _flag(name: str, given: str) -> bool:
    return validate.choice(name, given.lower(), ("true", "false", "1", "0")) in ("true", "1")


def _number(name: str, given: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", given):
        raise InvalidInputError(name, f"must be a whole number, not {text.quoted(given)}.")
    return int(given)


_PARSERS = {"public": _flag, "fresh": _flag, "days": _number, "limit": _number}


def _respond(request: HttpRequest, views: dict[str, View]) -> JsonResponse:
    if not _is_authorized(request):
        message = "Send API_TOKEN as a bearer token. Without that setting the API is closed."
        return _error(401, message, "Authorization", {"WWW-Authenticate": "Bearer"})
    if (view := views.get(request.method or "")) is None:
        return _error(405, f"Use {' or '.join(views)}.", headers={"Allow": ", ".join(views)})
    try:
        # Those two tell the agent that its environment is unknown, and so need not fail its turn.
        if view not in (prompt, context) and (errors := conf.fatal_errors()):
            raise errors[0]
        request.encoding = "utf-8"  # whatever charset the client names
        answer = request_timeout.answer(view.__name__, lambda: view(request))
        return JsonResponse(answer, json_dumps_params={"ensure_ascii": False})
    except InvalidInputError as error:
        return _error(400, str(error), error.field)
    except TooManyFieldsSent:
        return _error(400, "The query has too many fields.", "query")
    except RequestDataTooBig:
        limit = min(MAX_BODY, settings.DATA_UPLOAD_MAX_MEMORY_SIZE or MAX_BODY)
        return _error(413, f"body is larger than {limit:,} bytes; send it in parts.", "body")
    except Error as error:
        logger.warning("The API cannot use the database: %s", describe(error))
        return _error(503, f"{explain(error)}.")
    except OverrunError as error:
        logger.warning("The API gave up on %s: %s", request.path, error)
        return _error(503, f"There was {error}; try again later.")
    except ImproperlyConfigured as error:
        logger.error("The API cannot answer %s: %s", request.path, describe(error))
        return _error(500, describe(error))


def _is_authorized(request: HttpRequest) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(token.strip().encode(errors="replace"), conf.api_token.encode())
    return bool(conf.api_token) and scheme.lower() == "bearer" and matches


def _error(
    status: int, message: str, field: str | None = None, headers: dict[str, str] | None = None
) -> JsonResponse:
    return JsonResponse({"error": message, "field": field}, status=status, headers=headers)


def prompt(request: HttpRequest) -> dict[str, Any]:
    return {"text": api.system_prompt(**parameters(request, "conversation", "public"))}


def context(request: HttpRequest) -> dict[str, Any]:
    found = api.notification_context(**parameters(request, "conversation", "public"))
    return {"text": found.text, "ids": found.ids}


def status(request: HttpRequest) -> dict[str, Any]:
    return api.environment_status(**parameters(request))


def incidents(request: HttpRequest) -> dict[str, Any]:
    return tools.incidents(**parameters(request, "key", "days", "limit"))


def activity(request: HttpRequest) -> dict[str, Any]:
    return api.user_activity(**parameters(request, "fresh")).as_dict()


def notify(request: HttpRequest) -> dict[str, Any]:
    notice = fields(request, "title", optional=("body", "source_ref", "severity", "to", "push"))
    return {"created": len(api.notify(**notice))}


def mark_read(request: HttpRequest) -> dict[str, Any]:
    return {"marked": api.mark_read(**fields(request, "ids"), recipient="agent")}


def messages(request: HttpRequest) -> dict[str, Any]:
    return {"counted": api.record_messages(**fields(request, "messages"))}


def outcomes(request: HttpRequest) -> dict[str, Any]:
    given = fields(request, "name", "ok", optional=("error", "status", "every"))
    every = given.get("every")
    if every is not None:
        limit = int(jobs.LONGEST.total_seconds())
        every = timedelta(seconds=validate.whole_number("every", every, limit, least=1))
    error = validate.text("error", given.get("error") or "", validate.BODY, required=False)
    failure = None if validate.flag("ok", given["ok"]) else error
    status = validate.whole_number("status", given.get("status") or 0, 599)
    return {"stored": api.track(given["name"], every=every).record(failure, status)}


def mcp(request: HttpRequest) -> dict[str, Any]:
    counts = fields(request, "connected", "servers", optional=("missing",))
    return {"stored": api.report_mcp(**counts)}
