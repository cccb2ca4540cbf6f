"""The manual's examples run, and its lists are complete."""

import re
import sys
from types import SimpleNamespace

import polib
import pytest
from asgiref.sync import async_to_sync
from django.core.management import get_commands
from django.template import Context, Template

from envhealth import api
from envhealth.conf import KEYS
from habitat_site.environment import NAMES
from tests import catalogue
from tests.support.docs import examples
from tests.support.readings import tick, titles
from tests.support.site import ROOT


def run(example):
    exec(example, namespace := {})
    return namespace


def test_the_chat_view(database, rf, monkeypatch):
    sent = []

    async def complete(messages):
        sent.append(messages)
        if len(sent) == 1:
            raise ConnectionError
        return "Hello"

    monkeypatch.setitem(sys.modules, "myapp.model", SimpleNamespace(complete=complete))
    example = examples("docs/prompts.md", "python")[0]
    chat = async_to_sync(run(example)["chat"])
    tick()
    tick(hub_version="2")
    with pytest.raises(ConnectionError):
        chat(rf.post("/", {"text": "Hi"}), "c")
    replies = [chat(rf.post("/", {"text": "Hi"}), "c").content for _ in range(2)]

    assert len(example.splitlines()) < 25
    assert replies == [b'{"reply": "Hello"}'] * 2
    assert [len(messages) for messages in sent] == [3, 3, 2]
    assert sent[0][0] == sent[2][0] == {"role": "system", "content": api.system_prompt("c")}
    assert "Version changed to 2" in sent[1][1]["content"]
    assert api.user_activity(fresh=True).windows["last_7d"].user_messages == 3


def test_the_template(sqlite):
    tick(disk_free_band=0)
    (source,) = examples("docs/prompts.md", "django")
    assert "Free disk: <1GiB" in Template(source).render(Context({"key": "c"}))


def test_the_activity_source_is_the_one_that_the_tests_use():
    ours = (ROOT / "tests/hostapp/activity.py").read_text().replace("tests.hostapp", "myapp")
    assert f"# myapp/activity.py\n{ours}" in examples("docs/prompts.md", "python")


def test_the_integration_examples(sqlite, configure, publish, monkeypatch, capsys):
    mcp, _, marker, _, receiver, notice = examples("docs/integration.md", "python")
    jobs = SimpleNamespace(filter=lambda done: SimpleNamespace(count=lambda: 150))
    models = SimpleNamespace(Job=SimpleNamespace(objects=jobs))
    monkeypatch.setitem(sys.modules, "myapp.models", models)
    configure(MARKERS=[publish(run(marker)["queue"])])
    on_change = run(receiver)["on_change"]
    api.run_tick({"job_queue": 0})
    run(mcp)
    api.run_tick()
    run(notice)
    api.environment_changed.disconnect(on_change)

    assert "job_queue <100 → 100-1000\nmcp_connected 0 → 2\n" in capsys.readouterr().out
    assert titles()[-1] == "The backup failed"


def test_the_reference_lists_the_public_surface():
    reference = (ROOT / "docs/reference.md").read_text()
    commands = [
        name for name, app in get_commands().items() if app in ("envhealth", "habitat_site")
    ]
    calls = [name for name in api.__all__ if name[1:] not in api.__all__]
    assert [n for n in (*KEYS, *NAMES, *commands, *calls) if f"`{n}" not in reference] == []


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text())
    for path, anchor in links:
        assert (page.parent / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_chinese_catalogue_is_complete_and_compiled(program):
    program("xgettext", "gettext")
    extracted = catalogue.extract()
    compiled = polib.mofile(str(ROOT / catalogue.CATALOGUE.with_suffix(".mo")))

    def translations(entries):
        return {entry.msgid: entry.msgstr or entry.msgstr_plural[0] for entry in entries}

    assert [entry.msgid for entry in extracted if not entry.translated()] == []
    assert translations(compiled) == translations(extracted), "Run `make messages`."
    for source, text in translations(extracted).items():
        assert set(re.findall(r"%\(\w+\)\w", text)) == set(re.findall(r"%\(\w+\)\w", source))
