"""The manual's examples run, and its lists are complete."""

import re
import sys
from types import SimpleNamespace

import polib
import pytest
from django.core.management import get_commands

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


def test_the_integration_examples(sqlite, configure, publish, monkeypatch, capsys):
    mcp, _, marker, _, _, receiver, notice = examples("docs/integration.md", "python")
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


def test_the_tuned_disk(sqlite, add):
    add(run(examples("docs/integration.md", "python")[4])["disk"])
    tick(disk_free_band=15 << 30)
    assert [(c["value"], c["level"]) for c in api.environment_status()["conditions"]] == [
        ("10-20GiB", "warning")
    ]


def test_the_readmes_notice_and_context_are_real(sqlite, clock):
    tick()
    api.system_prompt("c")
    clock.tick(300)
    tick(disk_free_band=712 << 20, hub_version="1.1.0")
    (notice,) = api.list_notifications()
    api.mark_read([notice.pk])
    assert examples("README.md", "text") == [
        f"{notice.title}\n{notice.body}\n",
        f"{api.notification_context('c').text}\n",
    ]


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
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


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
