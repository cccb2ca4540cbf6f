import base64
import json
import logging

import pytest

from envhealth.api import environment_status, run_tick
from tests.support.readings import tick
from tests.support.servers import free_port
from tests.support.webhook import SECRET, Webhook


@pytest.fixture
def service(configure):
    with Webhook() as server:
        configure(HEARTBEAT_URL=f"http://me:p%40ss@127.0.0.1:{server.server_port}/{SECRET}")
        yield server


def test_it_is_fetched_after_each_saved_tick_even_with_the_database_down(sqlite, service):
    tick(postgres="connected")
    tick(postgres="connected")
    tick(postgres="error")
    run_tick(dry_run=True)
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert service.fetches == [(f"/{SECRET}", login)] * 3


@pytest.mark.swallows("FileExistsError")
def test_it_is_not_fetched_when_nothing_could_be_saved(sqlite, service, home):
    home.write_text("a file")
    assert tick(postgres="error").unsaved
    assert service.fetches == []


@pytest.mark.swallows("status 500", "OverrunError", "TimeoutError", "refused")
@pytest.mark.parametrize("mood", ["refuses", "hangs", "is gone"])
def test_a_failure_is_a_problem_costs_no_notice_and_shows_no_url(
    sqlite, service, configure, caplog, mood
):
    caplog.set_level(logging.DEBUG)
    tick()
    service.mood = mood
    if mood == "is gone":
        configure(HEARTBEAT_URL=f"http://127.0.0.1:{free_port()}/{SECRET}")
    configure(TIMEOUT=0.6)
    assert tick(hub_version="2").action == "notified"
    (problem,) = environment_status()["problems"]
    assert problem.startswith("Cannot reach HEARTBEAT_URL: ")
    assert SECRET not in caplog.text + json.dumps(environment_status())


@pytest.mark.swallows("it answered OK", "it redirects")
@pytest.mark.parametrize(
    ("path", "problems"),
    [
        ("/unknown", ["it answered OK (not found)"]),
        ("/moved?/login", ["it redirects to another page, such as a login page"]),
    ],
)
def test_an_answer_of_200_that_is_no_success_is_a_problem(
    sqlite, service, configure, path, problems
):
    configure(HEARTBEAT_URL=f"http://127.0.0.1:{service.server_port}{path}")
    tick()
    assert [text.partition(": ")[2] for text in environment_status()["problems"]] == problems
