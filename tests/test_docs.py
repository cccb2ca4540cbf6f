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
from tests.support.docs import example, run
from tests.support.readings import tick, tick_probing, titles
from tests.support.site import ROOT

INTEGRATION = "docs/integration.md"


def test_the_integration_examples(sqlite, add, monkeypatch, capsys, webhook):
    jobs = SimpleNamespace(filter=lambda done: SimpleNamespace(count=lambda: 150))
    models = SimpleNamespace(Job=SimpleNamespace(objects=jobs))
    monkeypatch.setitem(sys.modules, "myapp.models", models)
    add(run(example(INTEGRATION, "queue =")).queue)
    on_change = run(example(INTEGRATION, "@receiver")).on_change
    tick(job_queue=0)
    tick()
    run(example(INTEGRATION, "report_mcp"))
    run(example(INTEGRATION, "notify("))
    tick_probing("mcp_connected")
    api.environment_changed.disconnect(on_change)

    assert capsys.readouterr().out == "job_queue <100 → 100-1000\nmcp_connected 3 → 2\n"
    assert f"`{titles()[0]}`" in (ROOT / INTEGRATION).read_text()
    assert webhook.lines[1] == "Start another worker."
    assert webhook.titles[-1].endswith("The backup failed")


def test_the_tuned_disk(sqlite, add):
    add(run(example(INTEGRATION, "builtin_marker")).disk)
    tick(disk_free_band=15 << 30)
    assert [(c["value"], c["level"]) for c in api.environment_status()["conditions"]] == [
        ("10-20GiB", "warning")
    ]


def test_the_readmes_incidents_are_real(sqlite, clock):
    def night_at(time, **readings):
        clock.move_to(f"2027-01-05T{time}+08:00")
        tick(**readings)

    night_at("02:00")
    night_at("02:05", memory_limit_band=0.98)
    for minutes in range(135, 315, 5):
        night_at(f"{minutes // 60:02}:{minutes % 60:02}", boot_started_at="stopped")
    night_at("05:15", boot_started_at="2027-01-05T05:12:00+08:00")
    assert example("README.md", "Over, in", "text") in api.system_prompt()


def test_the_readmes_context_is_real(sqlite, clock):
    tick()
    api.system_prompt("c")
    clock.tick(300)
    tick(disk_free_band=712 << 20, hub_version="1.1.0")
    api.mark_read(api.notification_context().ids)
    assert example("README.md", "Wrong", "text") == f"{api.notification_context('c').text}\n"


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
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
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


def test_the_readmes_push_is_real(sqlite, webhook, clock):
    api.track("model").record(None)
    tick()
    for _ in range(3):
        api.track("model").record("TimeoutError: Request timed out")
    tick()
    (push,) = webhook.messages
    assert example("README.md", "Calls to", "text") == f"{push['title']}\n{push['message']}\n"
