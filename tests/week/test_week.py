"""The recorded week. After a change of wording, run with `--snapshot-update` and read the diff."""

import re

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from envhealth.models import Incident, Notification
from tests.support.backups import renew_home, wipe
from tests.support.reader import BLOCK, FIRST_RECORDED, blocks, size_of_blocks, wrong_now
from tests.support.templates import NUMBERED, use_context_template
from tests.week.script import at

REFERENCE = re.compile(r"\[ref.*\n")
NIGHT = r"was down from about (2027-01-07 )?02:15 to 05:12 .*killed for lack of memory"
# At each of these turns: a word of each thing that is wrong, and a recent event or its cause.
QUESTIONS = {
    "Mon 14:03": ([], "Version changed to 1.1"),
    "Tue 09:16": (["github"], "github is not connected"),
    "Tue 15:21": (["Redis"], "github was disconnected from 09:00 to 11:00"),
    "Wed 18:21": (["keeps growing"], "Redis was unavailable .*Connection refused"),
    "Thu 01:02": (["keeps growing", "nearly full"], "about 2\\d\\d MiB an hour"),
    "Thu 05:13": ([], NIGHT),
    "Thu 08:32": ([], NIGHT),
    "Fri 14:16": (["model"], "529 - Overloaded"),
    "Fri 15:31": ([], "8 calls to model failed from 12:47 to 14:39 .* next, at 15:09, succeeded"),
    "Sat 08:32": (["backup"], "runs daily, and last ran on 2027-01-08 at 03:00"),
    "Sun 08:32": ([], "backup was overdue from 2027-01-09 05:30 to 2027-01-10 03:00"),
}


def assert_answers(now, prompt, messages, troubles, event):
    seen = blocks(messages)
    wrong = wrong_now(prompt, seen)
    assert len(wrong) == len(troubles), now
    assert all(word in line for word, line in zip(troubles, wrong, strict=True)), now
    text = "\n".join([prompt, *(message["content"] for message in messages)])
    assert re.search(event, text), now
    dates = re.findall(r"(?:Last checked at|Today is \w+|<now>\w+) (\d{4}-\d\d-\d\d)", text)
    assert dates[-1] == f"{now:%Y-%m-%d}"


def size_of_references(transcript):
    return len("".join(REFERENCE.findall(transcript)))


def size_without_references(transcript):
    return len(REFERENCE.sub("", "".join(BLOCK.findall(transcript))))


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.mark.parametrize("language", ["en", pytest.param("zh-hans", marks=pytest.mark.long)])
def test_every_word(sqlite, redis, week, settings, snapshot, language):
    settings.LANGUAGE_CODE, week.redis = language, redis
    assert week.play().transcript == snapshot(extension_class=TextFile)
    if language == "en":  # the week takes long to play, so this shares it
        assert size_of_blocks(week.transcript) <= FIRST_RECORDED / 2
        assert size_of_references(week.transcript) <= 0.1 * size_without_references(week.transcript)
        for when, answers in QUESTIONS.items():
            assert_answers(at(when), *week.requests[at(when)], *answers)


def what_happened(week):
    """All that the week decided, without a word of what it said."""
    turns = [e.time for e in week.entries if e.kind == "turn" and BLOCK.search(e.text)]
    pushes = [(e.time, e.heading) for e in week.entries if e.kind == "push"]
    notices = [
        (
            row.created_at,
            row.severity,
            row.read_at,
            [_steps(c) for c in row.payload.get("changes", [])],
        )
        for row in Notification.objects.order_by("id")
    ]
    rows = Incident.objects.order_by("started_at", "key")
    incidents = list(
        rows.values_list("key", "level", "value", "started_at", "ended_at", "occurrence")
    )
    return {"turns": turns, "pushes": pushes, "notices": notices, "incidents": incidents}


def _steps(change):
    return [(change["key"], s["before"], s["after"], s.get("event")) for s in change["steps"]]


def nonsense(message):
    """Every sentence and label reads alike. Only the places for its facts are kept."""
    places = re.findall(r"%(?:\(\w+\))?[ds]|\{\w*\}", message)
    return " ".join(["blah", *places, "blah"])


@pytest.mark.long
def test_no_decision_depends_on_a_word(sqlite, redis, week, settings, monkeypatch):
    week.redis = redis
    expected = what_happened(week.play())
    week.forget()
    redis.call("FLUSHALL")

    translations = "django.utils.translation.trans_real.DjangoTranslation"
    monkeypatch.setattr(f"{translations}.gettext", lambda self, text: nonsense(text))
    monkeypatch.setattr(f"{translations}.ngettext", lambda self, text, *more: nonsense(text))
    use_context_template(settings, NUMBERED)
    found = what_happened(week.play())

    assert not re.search("habitat (was|has)|Memory|failing|critical:", week.transcript)
    assert min(map(len, expected.values())) > 5
    for kind in expected:
        assert found[kind] == expected[kind], kind


@pytest.mark.long
@pytest.mark.parametrize("when", ["before_tick", "after_tick"])
def test_a_home_that_is_wiped_at_every_tick_loses_at_most_an_ending(postgres, week, home, when):
    """Until a tick has read them, only HOME has a start, MCP counts, and outcomes."""
    seen, reported = [], ["model.status", "backup.status", "mcp_connected", "mcp_servers"]

    def lose_home():
        is_unseen = when == "before_tick" and week.machine.habitat not in seen
        seen.append(week.machine.habitat)
        if not is_unseen:
            wipe(home)
            if week.machine.habitat.is_alive:
                renew_home()

    def play():
        week.configure(IGNORE=reported * (when == "before_tick"))
        entries = [entry for entry in week.play().entries if entry.kind in ("notice", "push")]
        rows = Incident.objects.order_by("started_at", "key")
        fields = rows.values_list("key", "level", "value", "started_at", "ended_at", "cause")
        said = [f"{entry.time} {entry.heading} {entry.text}" for entry in entries]
        return said + [": ".join(filter(None, map(str, row))) for row in fields]

    expected = play()
    if when == "after_tick":  # so a clean stop of the life that is killed might have been lost
        expected = [line.replace(": no sign of a clean stop", "") for line in expected]
    week.forget()
    setattr(week, when, lose_home)
    assert play() == expected
    assert len(expected) > 25
