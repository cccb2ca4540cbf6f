"""`track`, and the markers that it makes."""

import asyncio
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import timedelta
from unittest import mock

import pytest
from django.core.management import call_command

from envhealth import api
from envhealth.core.tracked import Tracked
from envhealth.infra.errors import mask_first_line
from envhealth.markers.calls import outcomes, rules
from tests.support import backups
from tests.support.readings import inbox, tick
from tests.support.servers import wait_until
from tests.support.webhook import Webhook

DAY = timedelta(days=1)
CALLER = """
import django, sys, time, urllib.request
django.setup()
from envhealth import api
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    try:
        with api.track("model"):
            opener.open(sys.argv[1]).close()
    except OSError:
        pass
    time.sleep(0.01)
"""


class RateLimitError(Exception):
    pass


def call(letters, name="model", **options):
    """One call for each letter: `x` fails."""
    for letter in letters:
        with suppress(RateLimitError), api.track(name, **options):
            if letter == "x":
                raise RateLimitError("429 slow down\nThe user wrote: my secret plan")


def stored(name):
    return outcomes.after(name, Tracked())


def status(name="model"):
    return tick().markers.get(f"{name}.status")


@pytest.mark.parametrize(
    ("letters", "value"),
    [
        ("xx", "ok"),
        ("xxx", "failing"),
        ("...xxx", "failing"),
        ("....xxx", "failing"),
        (".x.x.x", "failing"),
        ("..x.x.x", "ok"),
        ("." * 50 + "xxxxx", "failing"),
        ("xxxxx.....", "ok"),
    ],
)
def test_three_failures_in_a_row_or_half_of_the_last_ten_are_failing(sqlite, letters, value):
    call(letters)
    assert status() == value


def test_the_cause_is_the_first_line_of_the_latest_error(sqlite, home):
    tick()
    call(".xxxxxx")
    tick()
    cause = "RateLimitError: 429 slow down"
    assert (api.list_incidents()[0].cause, inbox()[0].severity) == (cause, "warning")
    assert not any(b"secret plan" in f.read_bytes() for f in home.rglob("*") if f.is_file())


def test_failing_ends_with_five_successes_or_one_and_half_an_hour_without_a_failure(sqlite, clock):
    found = []
    for letters in ("xxx", "....x....", ".", "xxxxx."):
        call(letters)
        found.append(status())
    for seconds in (1800, 1):
        clock.tick(seconds)
        found.append(status())
    assert found == ["failing", "failing", "ok", "failing", "failing", "ok"]


@pytest.mark.long
def test_eight_processes_and_a_provider_that_fails_give_one_alarm_and_one_recovery(
    sqlite, site, webhook, home
):
    def outcomes_reach(error):
        last = stored("model")[-rules.LATEST :]
        return len(last) == rules.LATEST and all(bool(o.error) == error for o in last)

    with Webhook() as provider, ExitStack() as stack:
        command = [sys.executable, "-c", CALLER, f"http://127.0.0.1:{provider.server_port}/"]
        for _ in range(8):
            stack.enter_context(
                site.started(command, DJANGO_SETTINGS_MODULE="habitat_site.settings")
            )
        wait_until(lambda: len(provider.fetches) > 2000)
        # Each tick stands for 5 minutes.
        for mood in ["takes", *["refuses"] * 6, "takes", "takes"]:
            provider.mood = mood
            wait_until(lambda mood=mood: outcomes_reach(mood == "refuses"))
            tick()
    assert webhook.types == ["warning", "success"]
    assert "HTTPError: HTTP Error 500" in webhook.lines[0]
    assert sum(file.stat().st_size for file in home.glob("*calls/*")) < 3 * outcomes.MAX_SIZE


def test_a_job_fails_with_its_last_run_and_is_overdue_a_tenth_and_five_minutes_late(sqlite, clock):
    found = []
    for outcome, wait in [("x", 0), (".", 86400 * 1.1 + 300), ("", 1), ("", 30 * 86400), (".", 0)]:
        call(outcome, "nightly", every=DAY)
        clock.tick(wait)
        with mock.patch("envhealth.tick.collect.find_pause", return_value=None):
            found.append(status("nightly"))
    assert found == ["failing", "ok", "overdue", "overdue", "ok"]
    cause = api.list_incidents("nightly.status")[0].cause
    assert cause == "it runs daily, and had last run on 2027-01-04 at 12:00"


@pytest.mark.parametrize("fault", ["its first run hangs", "HOME is lost"])
def test_a_job_is_overdue_all_the_same(sqlite, clock, home, fault):
    api.track("nightly", every=DAY).__enter__()
    if fault == "HOME is lost":
        call(".", "nightly", every=DAY)
        tick()
        backups.wipe(home)
    clock.tick(2 * 86400)
    tick()
    clock.tick(3 * 3600)
    assert status("nightly") == "overdue"


def test_a_name_is_forgotten_after_eight_days_and_a_reset_forgets_all(sqlite, clock):
    call(".")
    call("x", "nightly", every=DAY)
    tick()
    clock.tick(8 * 86400 + 1)
    assert (status(), status("nightly")) == (None, "overdue")
    call_command("envhealth_tick", "--reset", verbosity=0)
    assert (status("nightly"), outcomes.names()) == (None, [])


def test_every_form_records_and_lets_the_error_through():
    @api.track("form")
    def plain(divisor):
        return 1 / divisor

    @api.track("form")
    async def awaited(divisor):
        await asyncio.sleep(0)
        return 1 / divisor

    async def block(divisor):
        async with api.track("form"):
            return 1 / divisor

    for form in (plain, lambda n: asyncio.run(awaited(n)), lambda n: asyncio.run(block(n))):
        assert form(2) == 0.5
        with pytest.raises(ZeroDivisionError):
            form(0)
    assert [o.error for o in stored("form")] == [
        "",
        "ZeroDivisionError: division by zero",
    ] * 3


@pytest.mark.parametrize("kind", [asyncio.CancelledError, KeyboardInterrupt, GeneratorExit])
def test_cancellation_is_no_outcome(kind):
    with pytest.raises(kind), api.track("model"):
        raise kind
    assert outcomes.names() == []


@pytest.mark.swallows("FileExistsError", "NotADirectoryError", "one more than the 20")
@pytest.mark.parametrize("fault", ["HOME is a file", "too many names"])
def test_a_failure_to_store_is_logged_once_and_not_raised(home, caplog, monkeypatch, fault):
    monkeypatch.setattr("envhealth.markers.calls.tracking._logged_at", {})
    if fault == "HOME is a file":
        home.write_text("a file")
    else:
        for number in range(20):
            call(".", f"name{number}")
    call("..")
    assert (caplog.text.count("Cannot store an outcome of model"), "model" in outcomes.names()) == (
        1,
        False,
    )


def test_a_line_that_was_cut_short_spoils_no_other(sqlite, home):
    call("xx")
    with (home / "env-health-calls/model.new").open("ab") as file:
        file.write(b'\n{"at": 17')
    call("x")
    assert status() == "failing"


@pytest.mark.parametrize(
    "secret",
    [
        "sk-ant-api03-abcdefghij",
        "sk-proj-********wxyz",
        "Bearer abcdefghijkl",
        "api_key='hunter2hunter2'",
        "AIzaSyD-9tSrke72PouQMnMX-a7eZSW0jkFMBWY",
        "AKIAIOSFODNN7EXAMPLE",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc",
        "123e4567-e89b-12d3-a456-426614174000",
        "https://me:hunter2@example.com",
    ],
)
def test_what_looks_like_a_token_is_masked(secret):
    masked = mask_first_line(f"401 for {secret} on claude-sonnet-4-5-20250929")
    assert masked.startswith("401 for ")
    assert masked.endswith(" on claude-sonnet-4-5-20250929")
    assert "***" in masked
    assert not any(part in masked for part in ("hunter2", "abc", "wxyz", "MBWY", "EXAMPLE", "4000"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "../x"},
        {"name": None},
        {"name": "x" * 34},
        {"every": 60},
        {"every": timedelta(0)},
        {"ignore": "Retry"},
    ],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} must"):
        api.track(**{"name": "model"} | wrong)


def test_outcomes_over_http(sqlite, client, configure, clock):
    def post(**body):
        headers = {"Authorization": "Bearer token"}
        return client.post("/api/outcomes/", body, "application/json", headers=headers).json()

    configure(API_TOKEN="token")
    assert post(name="backup", ok=False, error="No space\nmore", every=3600) == {"stored": True}
    assert (status("backup"), api.list_incidents()[0].cause) == (
        "failing",
        "No space",
    )
    post(name="backup", ok=True, every=3600)
    for _ in range(5):
        clock.tick(900)
        tick()
    assert status("backup") == "overdue"
    for wrong in ({"name": 5}, {"ok": "yes"}, {"every": 0}, {"error": 5}):
        assert post(**{"name": "backup", "ok": True} | wrong)["field"] in wrong


def test_a_failing_name_stays_failing_when_home_is_wiped(sqlite, home, webhook, clock):
    tick()
    call("xxxx")
    tick()
    statuses = []
    for _ in range(4):
        backups.wipe(home)
        clock.tick(700)
        statuses.append(tick().markers.get("model.status"))
    assert (statuses, webhook.types) == (["failing"] * 4, ["warning"])


@pytest.mark.parametrize(
    "text",
    [
        "{'password': 'p@ssw0rd-SECRET'}",
        "api_key=abc!SECRET",
        "AIzaSy-SECRET_abcdefghi-jklmnopqr_stuvwx",
        "/bot123456789:AA-SECRET_abcdefghi-jklmnopqr_stuvw/send",
        "https://hooks.slack.com/services/T0A/B0A/SECRETabcdefghijklmnopqr",
    ],
)
def test_secrets_without_digits_are_masked_and_plain_words_are_not(text):
    masked = mask_first_line(f"Basic authentication failed for {text}")
    assert (masked.startswith("Basic authentication failed"), "SECRET" in masked) == (True, False)


def test_a_tracked_name_given_as_a_key_gets_a_suggestion():
    call(".")
    with pytest.raises(ValueError, match=r"the closest is model\.status"):
        api.silence(5, ["model"])


@pytest.mark.swallows("which is no marker", "OverrunError")
def test_a_wrong_key_in_ignore_does_not_make_the_tick_wait_for_a_home_that_hangs(
    sqlite, configure, monkeypatch
):
    monkeypatch.setattr(outcomes, "names", (released := threading.Event()).wait)
    configure(IGNORE=["nothing"], TIMEOUT=0.5)
    assert tick().action == "baseline_init"
    released.set()
