from typing import Any

from django.http import HttpRequest

from envhealth import api
from envhealth.http.endpoint import fields
from envhealth.infra import validate


def prompt(request: HttpRequest) -> dict[str, Any]:
    return {"text": api.system_prompt(request.GET.get("conversation"))}


def context(request: HttpRequest) -> dict[str, Any]:
    found = api.notification_context(request.GET.get("conversation"))
    return {"text": found.text, "ids": found.ids}


def status(request: HttpRequest) -> dict[str, Any]:
    return api.environment_status()


def activity(request: HttpRequest) -> dict[str, Any]:
    fresh = validate.choice("fresh", request.GET.get("fresh", "false"), ("true", "false", "1", "0"))
    return api.user_activity(fresh in ("true", "1")).as_dict()


def notify(request: HttpRequest) -> dict[str, Any]:
    notice = fields(request, "title", optional=("body", "source_ref", "severity", "to"))
    return {"created": len(api.notify(**notice))}


def mark_read(request: HttpRequest) -> dict[str, Any]:
    return {"marked": api.mark_read(**fields(request, "ids"), recipient="agent")}


def messages(request: HttpRequest) -> dict[str, Any]:
    return {"counted": api.record_messages(**fields(request, "messages"))}


def mcp(request: HttpRequest) -> dict[str, Any]:
    return {"stored": api.report_mcp(**fields(request, "connected", "servers"))}
