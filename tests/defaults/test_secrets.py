"""What a failure says about itself reaches a push and a prompt, but its secrets do not."""

import subprocess
from contextlib import suppress

import pytest

from envhealth import api
from envhealth.api import Marker
from envhealth.infra.errors import mask_first_line
from tests.support.readings import inbox, tick


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        (["false", "-phunter2"], {}, "false returned non-zero exit status 1"),
        (("/bin/false", "x" * 3000, "hunter2"), {}, "false"),
        (["sh", "-c", "kill -9 $$\n# hunter2"], {}, "sh died with <Signals.SIGKILL"),
        (["sh", "-c", "exec sleep 9", "hunter2"], {"timeout": 0.05}, "sh timed out after"),
        ("PGPASSWORD='a hunter2' false hunter2", {"shell": True}, "false returned non-zero"),
    ],
)
def test_a_failed_commands_arguments_are_left_out(sqlite, webhook, home, command, options, said):
    tick()
    for _ in range(3):
        with suppress(subprocess.SubprocessError), api.track("backup"):
            subprocess.run(command, check=True, **options)
    tick()
    stored = b"".join(file.read_bytes() for file in home.rglob("*.[jn]*")).decode()
    places = [webhook.lines[0], api.system_prompt(), api.list_incidents()[0].cause, stored]
    assert [("hunter2" in text) for text in [*places, str(inbox()[0].payload)]] == [False] * 5
    assert said in api.list_incidents()[0].cause


@pytest.mark.swallows("Command")
def test_so_are_those_of_a_probes_command_that_another_error_quotes(sqlite, add, caplog):
    def probe():
        try:
            subprocess.run(["false", "hunter2"], check=True)
        except subprocess.CalledProcessError as error:
            raise RuntimeError(f"No dump: {error}") from None

    add(Marker("dump", "Dump", probe))
    tick()
    assert "No dump: false returned non-zero exit status 1" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("curl -u me:pw failed", "curl -u me:*** failed"),
        ("curl --user=me:pw failed", "curl --user=me:*** failed"),
        ("host=db passwd=pw port=1", "host=db passwd=*** port=1"),
        ("PWD=pw DB_PASS=pw", "PWD=*** DB_PASS=***"),
        ("{'password': 'p w', 'a': 1}", "{'password': ***, 'a': 1}"),
        ('{"client_secret":"pw"}', '{"client_secret":***}'),
        ("redis-cli --pass pw ping", "redis-cli --pass *** ping"),
        ("mysql -u root -ppw db", "mysql -u root -p*** db"),
        ("at postgres://me:p/w@db/x today", "at postgres://***@db/x today"),
        ("at https://pw@example.com/a", "at https://***@example.com/a"),
        ("bad config: password: hunter2", "bad config: password: ***"),
        ("db_password = pw, port = 1", "db_password = *** port = 1"),
        ("api_key: pw was refused", "api_key: *** was refused"),
        ("token: hunter2", "token: ***"),
        ("403 for /a?sv=2024&sig=a%2Bb%3D&sp=r", "403 for /a?sv=2024&sig=***&sp=r"),
        ("403 for /a?X-Amz-Signature=0f3a", "403 for /a?X-Amz-Signature=***"),
        ("mysqldump -u root -ppw db", "mysqldump -u root -p*** db"),
    ],
)
def test_a_short_password_is_masked(text, masked):
    assert mask_first_line(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "password authentication failed for user me",
        "Unexpected token: end of input",
        "bypass=true on https://example.com:8000/a",
        "Command 'frob' not found",
        "max_tokens: 4096 is too large",
        "/etc/passwd: Permission denied",
        "1 + 1 is not 3",
    ],
)
def test_an_ordinary_message_is_kept(text):
    assert mask_first_line(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("+ /usr/bin/frob -a pw", "+ frob"),
        ("++ KEY=a pw frob", "++ KEY"),
        ("+backup.zsh:3> frob pw", "+backup.zsh:3> frob"),
        ("Error: Command failed: KEY='a pw' frob pw", "Error: Command failed: frob"),
        ("Command failed: KEY=$(echo pw) frob", "Command failed: KEY"),
        ("Command failed with exit code 1: frob pw", "Command failed with exit code 1: frob"),
        (
            "a.sh: line 2: 71 Aborted (core dumped) frob pw",
            "a.sh: line 2: 71 Aborted (core dumped) frob",
        ),
        ("bash: -c: line 1: `frob pw )'", "bash: -c: line 1: `frob"),
        ('{"code":1,"cmd":"frob pw"}', '{"code":1,"cmd":frob'),
        ('{"path":"frob","spawnargs":["pw"]}', '{"path":"frob","spawnargs'),
        ("<Popen: returncode: 1 args: ['frob', 'pw']>", "<Popen: returncode: 1 args: frob"),
    ],
)
def test_an_echoed_command_keeps_only_its_program(text, masked):
    assert mask_first_line(text) == masked


def test_a_command_with_many_variables_that_is_cut_short_is_recorded(sqlite):
    words = [f'NAME{n}="value"' for n in range(20)]
    tick()
    for _ in range(3):
        with suppress(subprocess.SubprocessError), api.track("backup"):
            raise subprocess.CalledProcessError(1, " ".join([*words, "frob", "x" * 2500]))
    tick()
    assert api.list_incidents()[0].cause == "CalledProcessError: frob"
