from typing import Any

from django.http import HttpRequest

from envhealth import api
from envhealth.http.endpoint import endpoint, fields


@endpoint("GET")
def prompt(request: HttpRequest) -> dict[str, Any]:
    return {"text": api.system_prompt(request.GET.get("conversation"))}


@endpoint("GET")
def notifications(request: HttpRequest) -> dict[str, Any]:
    context = api.notification_context()
    return {"text": context.text, "ids": context.ids}


@endpoint("POST")
def mark_read(request: HttpRequest) -> dict[str, Any]:
    return {"marked": api.mark_read(*fields(request, "ids"), recipient="agent")}


@endpoint("POST")
def messages(request: HttpRequest) -> dict[str, Any]:
    return {"counted": api.record_messages(*fields(request, "messages"))}


@endpoint("POST")
def mcp(request: HttpRequest) -> dict[str, Any]:
    connected, servers = fields(request, "connected", "servers")
    return {"stored": api.report_mcp(connected, servers)}
