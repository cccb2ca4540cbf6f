"""A dead key or an empty account, through each provider's own SDK and in its own words."""

import asyncio
from contextlib import closing, suppress

import pytest

from envhealth import api
from tests.support.calls import condition, errors
from tests.support.readings import tick

HI = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
KEY, CREDIT = "refuses the key", "no credit left"
QUOTA = "You exceeded your current quota, please check your plan and billing details."
TOKEN = "The security token included in the request is"


def ask_openai(provider):
    import openai

    with provider.client(openai.OpenAI) as client:
        client.chat.completions.create(**HI)


def ask_anthropic(provider):
    import anthropic

    with provider.client(anthropic.Anthropic) as client:
        client.messages.create(**HI)


def ask_gemini(provider):
    from google import genai

    options = {"base_url": provider.url, "retry_options": {"attempts": 1}}
    with genai.Client(vertexai=False, api_key="none", http_options=options) as client:
        client.models.generate_content(model="m", contents="Hi")


def ask_bedrock(provider):
    import botocore.config
    import botocore.session

    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=provider.url,
        aws_access_key_id="none",
        aws_secret_access_key="none",
        config=botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
    )
    with closing(client):
        client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])


def openai_says(status, code, message):
    error = {"message": message, "type": code, "param": None, "code": code}
    return ask_openai, (status, {"error": error})


def anthropic_says(status, kind, message):
    return ask_anthropic, (status, {"type": "error", "error": {"type": kind, "message": message}})


def gemini_says(status, name, message, reason=None):
    error = {"code": status, "message": message, "status": name}
    if reason:
        error["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}]
    return ask_gemini, (status, {"error": error})


def bedrock_says(status, code, message):
    return ask_bedrock, (status, {"message": message}, {"x-amzn-ErrorType": code})


LOW_BALANCE = "Your credit balance is too low to access the Anthropic API."
REFUSALS = [
    (openai_says(401, "invalid_api_key", "Incorrect API key provided."), KEY),
    (openai_says(429, "insufficient_quota", QUOTA), CREDIT),
    (anthropic_says(401, "authentication_error", "invalid x-api-key"), KEY),
    (anthropic_says(400, "invalid_request_error", LOW_BALANCE), CREDIT),
    (gemini_says(400, "INVALID_ARGUMENT", "API Key not found.", "API_KEY_INVALID"), KEY),
    (gemini_says(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."), CREDIT),
    (bedrock_says(403, "UnrecognizedClientException", f"{TOKEN} invalid."), KEY),
    (bedrock_says(403, "ExpiredTokenException", f"{TOKEN} expired"), KEY),
    (bedrock_says(403, "AccessDeniedException", "Bearer Token has expired"), KEY),
]
ORDINARY = [
    (openai_says(429, "rate_limit_exceeded", "Rate limit reached."), "limits the rate"),
    (openai_says(400, "context_length_exceeded", "Too many tokens."), "refuses the request"),
    (openai_says(400, "invalid_value", "'insufficient_quota' is no role."), "refuses the request"),
    (anthropic_says(400, "invalid_request_error", "prompt is too long"), "refuses the request"),
    (anthropic_says(403, "permission_error", "Request not allowed"), "denies access"),
    (gemini_says(429, "RESOURCE_EXHAUSTED", QUOTA), "limits the rate"),
    (gemini_says(400, "INVALID_ARGUMENT", "Invalid argument."), "refuses the request"),
    (bedrock_says(403, "AccessDeniedException", "No access to the model."), "denies access"),
    (bedrock_says(429, "ThrottlingException", "Too many requests."), "limits the rate"),
]


def call(provider, exchange):
    ask, provider.answer = exchange
    with suppress(Exception), api.track("model"):
        ask(provider)
    return tick().markers["model.status"]


@pytest.mark.parametrize(("exchange", "advice"), REFUSALS)
def test_the_first_refusal_is_an_alarm_with_its_own_advice(
    sqlite, provider, webhook, exchange, advice
):
    tick()
    assert call(provider, exchange) == "failing"
    assert advice in webhook.lines[-1]


@pytest.mark.parametrize(("exchange", "advice"), ORDINARY)
def test_an_ordinary_error_is_an_alarm_only_at_the_third(sqlite, provider, exchange, advice):
    assert [call(provider, exchange) for _ in range(3)] == ["ok", "ok", "failing"]
    assert advice in condition()["advice"]


def test_a_refusal_that_arrives_as_a_normal_reply(sqlite):
    with api.track("model") as this:
        this.fail({"code": "insufficient_quota", "message": QUOTA})
    tick()
    assert CREDIT in condition()["advice"]


def test_a_refusal_that_is_reported_over_http(sqlite, client, configure):
    configure(API_TOKEN="token")
    body = {"name": "model", "ok": False, "status": 400, "error": LOW_BALANCE}
    headers = {"Authorization": "Bearer token"}
    client.post("/api/outcomes/", body, "application/json", headers=headers)
    tick()
    assert CREDIT in condition()["advice"]


def test_a_refusal_that_only_the_body_of_a_plain_response_has(sqlite, provider):
    def ask(provider):
        import httpx

        httpx.post(provider.url, json=HI, trust_env=False).raise_for_status()

    assert call(provider, (ask, openai_says(429, "insufficient_quota", QUOTA)[1])) == "failing"


async def in_a_task_group(provider):
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.Event().wait())
        group.create_task(asyncio.to_thread(ask_openai, provider))


async def inside_an_mcp_session(provider):
    from mcp import Client
    from mcp.server import MCPServer

    async with Client(MCPServer("tools")):
        ask_openai(provider)


async def from_an_mcp_server(provider):
    from mcp.client.sse import sse_client

    async with sse_client(provider.url):
        pass


async def through_a_fallback_model(provider):
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async with provider.client(openai.AsyncOpenAI) as client:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        await Agent(FallbackModel(model, model)).run("Hi")


@pytest.mark.parametrize(
    "ask", [in_a_task_group, inside_an_mcp_session, from_an_mcp_server, through_a_fallback_model]
)
def test_a_401_inside_a_group_is_the_401(sqlite, provider, ask):
    _, answer = openai_says(401, "invalid_api_key", "Incorrect API key provided.")
    assert call(provider, (lambda provider: asyncio.run(ask(provider)), answer)) == "failing"
    assert "401" in condition()["cause"]


@pytest.mark.parametrize(
    ("inside", "recorded"),
    [
        ([KeyError(), ExceptionGroup("more", [KeyError()])], []),
        ([KeyError(), ExceptionGroup("more", [OSError("down")])], ["OSError: down"]),
        ([asyncio.CancelledError(), OSError("down")], ["OSError: down"]),
        ([KeyboardInterrupt()], []),
    ],
)
def test_ignore_applies_to_each_error_in_a_group(inside, recorded):
    with pytest.raises(BaseExceptionGroup), api.track("model", ignore=KeyError):
        raise BaseExceptionGroup("several", inside)
    assert errors() == recorded
