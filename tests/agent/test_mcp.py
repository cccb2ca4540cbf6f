import asyncio
import json
import subprocess
import sys

from mcp import Client, StdioServerParameters

from envhealth.api import list_notifications, notify, system_prompt
from tests.support.docs import examples
from tests.support.readings import tick


def test_the_official_client_lists_a_notice_and_marks_it_read(postgres, site, configure):
    configure(INSTANCE="other")
    (strangers,) = notify("Another agent's", to="agent")
    configure(INSTANCE="")
    tick()
    system_prompt("earlier")
    tick(hub_version="2")
    (users,) = list_notifications("user")
    documented = json.loads(examples("docs/agents.md", "json")[0])["mcpServers"]["envhealth"]
    python, manage = map(str, site.command)
    server = StdioServerParameters(command=python, args=[manage, *documented["args"]], env=site.env)

    async def converse():
        async with Client(server) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = {
                t.name: t.input_schema.get("required") for t in (await client.list_tools()).tools
            }
            assert tools == {
                "environment": None,
                "user_activity": None,
                "notification_list": None,
                "notification_mark_read": ["ids"],
                "system_prompt": None,
                "notification_context": None,
                "incidents": None,
            }
            assert (await call("user_activity"))["windows"]["today"]["created"] == 0
            (notice,) = (await call("notification_list"))["notifications"]
            assert notice["title"] == "Version changed to 2"

            assert "Version: 2" in (await call("system_prompt", conversation="c"))["text"]
            context = await call("notification_context", conversation="earlier")
            assert "Version changed to 2" in context["text"]
            assert context["ids"] == [notice["id"]]

            postgres.stop()
            postgres.start()
            ids = [notice["id"], users.pk, strangers.pk]
            assert await call("notification_mark_read", ids=ids) == {"marked": 1}
            with postgres.stopped():
                assert "database is unavailable" in await call("notification_list")
                assert (await call("environment"))["markers"]["hub_version"] == "2"
            assert await call("notification_list") == {"notifications": [], "has_more": False}
            assert "ids[0] must be" in await call("notification_mark_read", ids=[-1])
            assert "not true or false" in await call("notification_mark_read", ids=[True])

    asyncio.run(converse())
    assert (list_notifications(), list_notifications("user")) == ([], [users])


def test_what_a_hosts_code_prints_stays_off_stdout(sqlite, site, tmp_path):
    (tmp_path / "chatty.py").write_text(
        "import atexit\nfrom habitat_site.settings import *\n"
        "print('loading')\natexit.register(print, 'leaving')"
    )
    command = [sys.executable, "-m", "django", "envhealth_mcp", "--settings=chatty"]
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = site.env | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(command, cwd=site.cwd, env=env, text=True, **pipes) as server:
        print(ping, file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        assert server.communicate(timeout=60) == ("", "loading\nleaving\n")
