"""`Reading`, `format`, `advice` and `level` on a host's own markers."""

import dataclasses
import random
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils.translation import gettext_lazy

from envhealth import api
from envhealth.api import Bands, Marker, Reading
from envhealth.markers.registry import UNPROBED, Registry
from envhealth.models import Baseline
from tests.support.readings import inbox, tick, titles

QUEUE = Bands([10, 50], ["<10", "10-50", "≥50"])


def test_a_reading_has_its_format_and_detail_and_a_condition_its_advice(sqlite, add, webhook):
    add(
        Marker(
            "queue",
            "Queue",
            lambda: Reading(20, detail="most are for redis://me:s3cret@mail\n"),
            QUEUE,
            level={"10-50": "warning", "≥50": "critical"},
            format=lambda count: f"{count} jobs",
            advice="Start another worker.",
        )
    )
    tick(queue=0)
    tick()
    line = "Queue: <10 → 10-50 (20 jobs; most are for redis://***@mail"
    assert (titles(), inbox()[0].body) == (["Queue rose to 10-50"], "\n".join(webhook.lines))
    assert webhook.lines == [f"{line})", "Start another worker."]
    assert api.environment_status()["conditions"][0]["advice"] == "Start another worker."
    call_command("envhealth_status", stdout=(stream := StringIO()))
    assert "\n  Start another worker.\n" in stream.getvalue()


def test_every_builtin_that_can_be_a_condition_has_advice(configure):
    configure(DISKS={"media": "/"})
    markers = Registry() | UNPROBED
    markers |= {key: Registry()[key] for key in ("a.started_at", "b.status")}
    assert {key for key, marker in markers.items() if not marker.advice} == {
        *("hostname", "os", "timezone", "hub_version", "mcp_servers", "envhealth.ticks")
    }


@pytest.mark.swallows("ZeroDivisionError")
def test_a_format_that_fails_is_a_problem_and_costs_no_notice(sqlite, add):
    add(Marker("queue", "Queue", lambda: 20, QUEUE, format=lambda count: count / 0))
    tick(queue=0)
    tick()
    assert titles() == ["Queue rose to 10-50"]
    assert "format function of queue" in api.environment_status()["problems"][0]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"level": {"10-5O": "warning"}}, "level for '10-5O'"),
        ({"level": {"≥50": "fatal"}}, "level 'fatal'"),
        ({"level": "warning"}, "as its level"),
        ({"format": "{} jobs"}, "as its format"),
        ({"advice": None}, "as its advice"),
        ({"fallback": gettext_lazy("Host")}, "as its fallback"),
    ],
)
def test_a_wrong_argument_is_named_when_the_marker_is_declared(options, named):
    with pytest.raises(ValueError, match=f"^Marker 'queue' .*{named}"):
        Marker("queue", "Queue", int, QUEUE, **options)


@pytest.mark.swallows("cannot import")
def test_a_lazy_band_label_is_refused_and_the_other_markers_are_reported(
    sqlite, configure, tmp_path, monkeypatch
):
    (tmp_path / "lazy_markers.py").write_text(
        "from django.utils.translation import gettext_lazy as _\n"
        "from envhealth.api import Bands, Marker\n"
        "queue = Marker('queue', 'Queue', int, Bands([1], [_('few'), _('many')]))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    configure(MARKERS=["lazy_markers.queue"])
    tick()
    assert tick(hub_version="2").action == "notified"
    assert "plain text as labels" in api.environment_status()["problems"][0]


@pytest.mark.parametrize("first", [None, 1])
def test_a_probe_that_returns_none_between_calls_is_quiet(sqlite, add, clock, first):
    add(Marker("errors", "Error rate", int, QUEUE, level={"≥50": "critical"}))
    rng = random.Random(1)
    for reading in [first, 1]:
        tick(errors=reading)
    api.system_prompt("c")
    for _ in range(30):
        clock.tick(300)
        tick(errors=rng.choice([None, 1]))
        assert api.notification_context("c").text == ""
    assert (titles(), Baseline.objects.count()) == ([], 1)
    for reading in (None, 60, None):
        result = tick(errors=reading)
    assert (titles(), result.critical) == (
        ["Error rate rose to ≥50"],
        {"errors": "Error rate reached ≥50"},
    )


@pytest.mark.swallows("Incorrect API key")
def test_a_key_in_a_probes_error_is_masked(sqlite, add, webhook):
    def probe():
        raise RuntimeError("Incorrect API key provided: sk-proj-abcdefgh12345678")

    tick()
    add(api.Marker("credit", "Credit", probe))
    tick()
    assert api.list_incidents()[0].cause == "RuntimeError: Incorrect API key provided: ***"
    assert "sk-proj" not in str([webhook.messages, api.environment_status()])


def test_new_bands_without_their_levels_are_refused_so_that_no_alarm_vanishes():
    bands = api.Bands([10 << 30, 20 << 30], ["<10GiB", "10-20GiB", "≥20GiB"], worse="lower")
    with pytest.raises(ValueError, match="give `level` with new bands"):
        dataclasses.replace(api.builtin_marker("disk_free_band"), bands=bands)
