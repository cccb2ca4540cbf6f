"""Calls to a provider, through the real SDKs and at the pace of a personal agent."""

import asyncio
import random
import sys
import urllib.error
from contextlib import suppress

import pytest
from celery.exceptions import Retry

from envhealth import api
from envhealth.core.tracked import Tracked
from envhealth.markers.calls import outcomes, rules
from tests.support.calls import condition, errors
from tests.support.provider import Provider
from tests.support.readings import tick, titles

HI = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
SDKS = ["openai.OpenAI", "openai.AsyncOpenAI", "anthropic.Anthropic", "anthropic.AsyncAnthropic"]


class StatusError(Exception):
    def __init__(self, status_code, message="no"):
        super().__init__(f"{status_code} {message}")
        self.status_code = status_code


def call(error=None, name="model", **options):
    with suppress(BaseException), api.track(name, **options):
        if error:
            raise error


@pytest.fixture(params=SDKS)
def sdk(request):
    """A provider, and a function that calls it once through the SDK's decorated method."""
    module, name = request.param.split(".")
    with Provider(0) as provider, asyncio.Runner() as runner:
        client = provider.client(getattr(__import__(module), name))
        create = client.chat.completions.create if module == "openai" else client.messages.create
        finish = runner.run if "Async" in name else lambda result: result

        def ask():
            with suppress(sys.modules[module].APIError):
                finish(api.track("model")(create)(**HI))

        ask()  # the SDK imports much at its first call, which a frozen clock would upset
        yield provider, ask
        finish(client.close())


@pytest.mark.long
@pytest.mark.parametrize(
    ("minutes", "calls_down", "pushes"),
    [(1, 75, ["warning", "failure", "success"]), (60, 4, ["failure", "success"])],
)
def test_an_outage_is_one_alarm_one_escalation_at_most_and_one_recovery(
    sqlite, webhook, sdk, clock, minutes, calls_down, pushes
):
    provider, ask = sdk
    outcomes.forget("model")  # that call was made before the clock was frozen
    for number in range(calls_down + 10):
        provider.error = (503, "Overloaded") if 2 <= number < 2 + calls_down else None
        assert number > 2 + calls_down or "success" not in webhook.types
        ask()
        clock.tick(minutes * 60)
        if minutes > 1 or number % 5 == 0:
            tick()
    tick()
    assert webhook.types == pushes


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "the key"), (429, "the rate"), (503, "status")]
)
def test_the_advice_follows_the_status(sqlite, sdk, status, advice):
    provider, ask = sdk
    provider.error = status, "Not now"
    ask(), ask(), ask()
    tick()
    assert (advice in condition()["advice"], "Not now" in condition()["cause"]) == (True, True)


def test_two_percent_of_failures_at_one_call_a_minute_are_nothing_for_a_week():
    rng, known = random.Random(1), Tracked()
    for now in range(300, 7 * 86400, 300):
        new = [
            rules.Outcome(at, "x" * (rng.random() < 0.02)) for at in range(now - 240, now + 1, 60)
        ]
        known, trouble = rules.judge_call(rules.add(known, new, now), now)
        assert not trouble


@pytest.mark.parametrize(
    ("status", "levels"),
    [(401, ["warning", "warning", "critical"]), (503, [None, None, "critical"])],
)
def test_a_failure_every_half_hour(sqlite, clock, status, levels):
    found = []
    for _ in levels:
        call(StatusError(status))
        tick()
        found.append(condition().get("level"))
        clock.tick(1800)
    assert found == levels


def test_it_is_failing_until_a_call_succeeds_and_is_then_forgotten_without_good_news(
    sqlite, clock, webhook
):
    tick()
    for _ in range(3):
        call(StatusError(503))
    for days in (0, 1, 6):
        clock.tick(days * 86400)
        assert tick().markers["model.status"] == "failing"
    clock.tick(2 * 86400)
    assert "model.status" not in tick().markers
    assert (len(titles()), "no longer watched" in webhook.titles[-1]) == (1, True)


def test_a_second_error_is_pushed_too(sqlite, clock, webhook):
    tick()
    for minute in range(0, 120, 5):
        call(StatusError(429) if minute < 20 else StatusError(400, "credit balance is too low"))
        tick()
        clock.tick(300)
    first, second = (str(message) for message in webhook.messages)
    assert ("429" in first, "credit balance is too low" in second) == (True, True)


@pytest.mark.parametrize(("seconds", "recorded"), [(60, ["cancelled after 60 s"]), (19, [])])
def test_a_call_that_an_outer_timeout_ends(clock, seconds, recorded):
    async def hang():
        async with api.track("model"):
            clock.tick(seconds)
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(hang(), 0.01))
    assert errors() == recorded


@pytest.mark.parametrize(
    ("error", "recorded"),
    [
        (SystemExit(1), ["exit status 1"]),
        (SystemExit("No space"), ["exit status 1 (No space)"]),
        (SystemExit(0), [""]),
        (Retry(), []),
    ],
)
def test_an_exit_counts_and_an_ignored_error_does_not(error, recorded):
    call(error, ignore=(Retry, KeyError))
    assert errors() == recorded


def test_an_error_in_a_normal_reply_fails_only_its_own_call():
    tracker = api.track("model")

    async def ask(fails):
        async with tracker as this:
            if fails:
                this.fail("response.failed")
            await asyncio.sleep(0 if fails else 0.01)

    async def both():
        await asyncio.gather(ask(fails=True), ask(fails=False))

    asyncio.run(both())
    assert errors() == ["response.failed", ""]


def test_a_task_that_a_function_returns_stays_a_task():
    async def fail():
        raise OSError("down")

    async def main():
        task = api.track("model")(asyncio.create_task)(fail())
        await asyncio.wait([task])

    asyncio.run(main())
    assert errors() == ["OSError: down"]


def test_other_clients_statuses_are_read():
    import botocore.exceptions
    import requests

    (response := requests.Response()).status_code = 401
    wrapped = RuntimeError()
    wrapped.__cause__ = StatusError(401)
    with urllib.error.HTTPError("", 401, "", {}, None) as from_urllib:
        for error in (
            requests.HTTPError(response=response),
            from_urllib,
            botocore.exceptions.ClientError({"ResponseMetadata": {"HTTPStatusCode": 401}}, "Call"),
            wrapped,
        ):
            call(error)
    assert [outcome.http_status for outcome in outcomes.after("model", Tracked())] == [401] * 4
