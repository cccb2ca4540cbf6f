import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhealth.api import agent_tools, environment_status, notify, record_message, user_activity
from envhealth.models import Conversation, Snapshot
from tests.support.docs import examples
from tests.support.generated import JSON
from tests.support.readings import tick
from tests.support.site import fetch

TOKEN = "a-token-for-the-tests"
PATHS = ["prompt/", "notifications/", "notifications/read/", "messages/", "mcp/"]
READS = ["status/", "activity/"]


@pytest.fixture
def call(client, configure):
    configure(API_TOKEN=TOKEN)
    client.handler.enforce_csrf_checks = True

    def call(path, body=None, token=f"Bearer {TOKEN}"):
        method = "GET" if body is None else "POST"
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        response = client.generic(method, f"/api/{path}", data, headers={"Authorization": token})
        return response.status_code, response.json()

    return call


def test_the_manuals_curl_examples_work_against_serve(site, program):
    program("curl", "curl")
    site.tick(ENVHEALTH_VERSION="0")
    (script,) = examples("docs/agents.md", "sh")
    with site.serving(ENVHEALTH_API_TOKEN=TOKEN) as server:
        output = site.execute(["sh", "-ec", script], TOKEN=TOKEN, URL=server.url).stdout
        assert fetch(f"{server.url}/api/notifications/")[0] == 401
        markers = site.tick()["markers"]
    assert (markers["mcp_connected"], markers["backup.status"]) == (2, "failing")
    prompt, context, *answers, outcome, incidents, status, activity = json.loads(
        "[" + output.replace("}{", "},{") + "]"
    )
    assert prompt["text"].startswith("<env_health>")
    assert (context["ids"], "Unread ids: 2" in context["text"]) == ([2], True)
    assert answers == [{"marked": 1}, {"counted": 1}, {"stored": True}, {"created": 2}]
    assert (outcome, incidents) == ({"stored": True}, {"incidents": [], "has_more": False})
    assert (status["stale"], list(activity["windows"])[:1]) == (False, ["today"])


@pytest.mark.parametrize("path", PATHS + READS)
@pytest.mark.parametrize(
    ("configured", "sent"),
    [(TOKEN, ""), (TOKEN, "Bearer wrong"), (TOKEN, "Bearer é"), (TOKEN, TOKEN), ("", "Bearer ")],
)
def test_without_the_token_there_is_no_data(call, configure, path, configured, sent):
    configure(API_TOKEN=configured)
    for body in (None, {}):
        status, answer = call(path, body, sent)
        assert (status, list(answer)) == (401, ["error", "field"])


def test_the_status_and_the_activity_are_the_apis(sqlite, call, clock):
    tick()
    record_message("c", "user")
    cached = user_activity().as_dict()
    record_message("c", "user")
    assert call("status/") == (200, json.loads(json.dumps(environment_status())))
    assert call("activity/") == (200, cached)
    assert call("activity/?fresh=true")[1]["windows"]["today"]["user_messages"] == 2


@pytest.mark.swallows("cannot import")
def test_a_section_or_a_source_that_cannot_be_imported_costs_only_itself(sqlite, call, configure):
    sections = [("gone", 1, "myapp.gone"), ("mine", 2, lambda: "Be brief.")]
    configure(SECTIONS=sections, ACTIVITY_SOURCE="myapp.source")
    tools = {tool.__name__: tool for tool in agent_tools()}
    tick()
    assert call("prompt/") == (200, tools["system_prompt"]())
    assert call("prompt/")[1]["text"].startswith("Be brief.\n\n<env_health>")
    code, answer = call("activity/")
    assert (code, answer["error"]) == (500, tools["user_activity"]()["error"])
    assert "ACTIVITY_SOURCE" in answer["error"]


def test_a_notice_can_be_sent_once(sqlite, call):
    notice = {"title": "Backup failed", "severity": "warning", "source_ref": "backup:1"}
    assert [call("notifications/", notice)[1]["created"] for _ in range(2)] == [2, 0]
    assert "Backup failed" in call("notifications/")[1]["text"]


@pytest.mark.parametrize("charset", ["utf-16", "latin-1"])
def test_the_charset_that_a_get_names_is_ignored(sqlite, call, client, charset):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"a/b; charset={charset}"}
    assert client.get("/api/prompt/?conversation=%C3%A9", headers=headers).status_code == 200
    assert {row.conversation for row in Snapshot.objects.all()} == {"é"}


def test_only_the_agents_rows_can_be_marked(sqlite, call):
    rows = notify("Both")
    assert call("notifications/read/", {"ids": [row.pk for row in rows]}) == (200, {"marked": 1})


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("prompt/?conversation=%00", None, 400, "conversation"),
        ("prompt/", {}, 405, None),
        ("activity/?fresh=maybe", None, 400, "fresh"),
        ("notifications/", {"body": "No title"}, 400, "title"),
        ("notifications/", {"title": "T", "severity": "fatal"}, 400, "severity"),
        ("notifications/", {"title": "T", "payload": {}}, 400, "payload"),
        ("mcp/", {"connected": 1}, 400, "servers"),
        ("mcp/", {"connected": 1.5, "servers": 2}, 400, "connected"),
        ("notifications/read/", {"ids": [], "all": True}, 400, "all"),
        ("notifications/read/", {"ids": [1, "2"]}, 400, "ids[1]"),
        ("messages/", {"messages": [{"conversation": "c", "role": "user"}, 5]}, 400, "messages[1]"),
        ("messages/", {"messages": [{"conversation": "c"}]}, 400, "messages[0].role"),
        ("messages/", {"messages": [{}] * 10_001}, 400, "messages"),
        ("messages/", b"{", 400, "body"),
        ("messages/", b"[]", 400, "body"),
        pytest.param("messages/", b"[" * 1_000_000, 400, "body", id="deep"),
        pytest.param("messages/", b" " * (2 << 20) + b"{}", 413, "body", id="large"),
    ],
)
def test_an_error_names_the_field_and_stores_nothing(sqlite, call, path, body, status, field):
    answer = call(path, body)
    assert (answer[0], answer[1]["field"]) == (status, field)
    assert not Conversation.objects.exists()


def test_generated_bodies_are_stored_or_refused_by_name(postgres, call):
    message = st.fixed_dictionaries(
        {"conversation": st.just("c") | JSON, "role": st.just("user") | JSON},
        optional={
            "at": JSON | st.datetimes().map(lambda at: f"{at.isoformat()}+14:00"),
            "kind": st.just("cron") | JSON,
            "message_id": JSON,
        },
    )
    notice = st.fixed_dictionaries(
        {"title": st.just("T") | JSON},
        optional=dict.fromkeys(("body", "source_ref", "severity", "to"), JSON),
    )
    requests = st.one_of(
        st.tuples(
            st.just("messages/"), st.lists(message, max_size=3).map(lambda m: {"messages": m})
        ),
        st.tuples(st.just("notifications/read/"), st.fixed_dictionaries({"ids": JSON})),
        st.tuples(st.just("mcp/"), st.fixed_dictionaries({"connected": JSON, "servers": JSON})),
        st.tuples(st.just("notifications/"), notice),
        st.tuples(st.sampled_from(PATHS[1:]), st.binary() | st.lists(JSON)),
    )

    @settings(max_examples=150)
    @given(requests)
    def check(request):
        status, answer = call(*request)
        assert status == 200 or (status == 400 and answer["error"].startswith(answer["field"]))

    check()


def test_reading_works_and_writing_says_503_while_the_database_is_down(
    postgres, call, settings, monkeypatch
):
    monkeypatch.setitem(settings.DATABASES["postgres"], "ATOMIC_REQUESTS", True)
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ]
    tick()
    with postgres.stopped():
        assert "habitat-1" in call("prompt/?conversation=c")[1]["text"]
        assert "database is unavailable" in call("notifications/")[1]["text"]
        assert call("notifications/read/", {"ids": [1]})[0] == 503


@pytest.mark.parametrize("path", ["prompt/", "notifications/"])
def test_the_public_text_is_given_when_it_is_asked_for(sqlite, call, path):
    tick()
    tick(disk_free_band=0)
    notify("A private matter")
    private, public = (str(call(f"{path}?public={flag}")[1]) for flag in ("false", "true"))
    assert ("0 MiB" in private, "0 MiB" in public, "disk is almost full" in public) == (
        True,
        False,
        True,
    )
    assert "private matter" not in public


def test_the_sites_example_prompt_can_be_public_too(sqlite, admin_client):
    tick()
    assert "habitat-1" not in admin_client.get("/prompt/?public=true").text
    assert admin_client.get("/prompt/?pubic=true").status_code == 400


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("prompt/?pubic=true", None, "pubic"),
        ("prompt/?public=", None, "public"),
        ("notifications/?public=true&public=false", None, "public"),
        ("status/?public=true", None, "public"),
        ("incidents/?day=3", None, "day"),
        ("activity/?public=1", None, "public"),
        ("notifications/?push=true", {"title": "Look"}, "push"),
    ],
)
def test_a_parameter_that_is_not_understood_is_refused(sqlite, call, path, body, field):
    status, answer = call(path, body)
    assert (status, answer["field"]) == (400, field)
