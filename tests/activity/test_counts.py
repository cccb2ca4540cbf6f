import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from envhealth.activity import panel
from envhealth.activity.source import Counts
from envhealth.api import record_message, record_messages, user_activity
from envhealth.infra.clock import day_span
from tests.hostapp.models import Line, Thread

DAYS_BACK = {
    "today": [0],
    "yesterday": [1],
    "day_before_yesterday": [2],
    **{f"last_{n}d": range(n) for n in (7, 30, 90, 365)},
}


def windows():
    return user_activity(fresh=True).windows


def test_days_are_those_of_the_zone(database, clock, configure):
    clock.move_to("2027-03-02T04:00Z")
    record_message("c", "user", datetime(2027, 3, 1, 16, 30, tzinfo=UTC))
    assert (windows()["today"], windows()["yesterday"]) == (Counts(1, 0, 1), Counts())
    configure(TIME_ZONE="UTC")
    assert (windows()["today"], windows()["yesterday"]) == (Counts(), Counts(1, 0, 1))


def test_updated_is_a_distinct_count(database, clock):
    for days in (0, 0, 1, 10):
        record_message("c", "user", datetime.now(UTC) - timedelta(days=days))
    counts = windows()
    assert (counts["today"], counts["yesterday"]) == (Counts(0, 1, 2), Counts(0, 1, 1))
    assert (counts["last_7d"], counts["last_30d"]) == (Counts(0, 1, 3), Counts(1, 0, 4))


def generate(rng, now, zone):
    """Messages that crowd around midnights and the windows' edges, some of them in the future."""
    today = now.astimezone(zone).replace(hour=0, minute=0)
    messages = []
    for conversation in range(60):
        kind = rng.choice(["chat"] * 4 + ["debug", "cron"])
        for number in range(rng.randint(1, 8)):
            back = rng.choice(
                [-1, 0, 0, 1, 1, 2, 3, 6, 7, 29, 30, 89, 90, 364, 365, rng.randrange(400)]
            )
            offset = rng.choice([-1e-6, 0, 1, -900, 899, 3600, rng.uniform(0, 86400)])
            at = (today - timedelta(days=back)).astimezone(UTC) + timedelta(seconds=offset)
            role = rng.choice(["user"] * 3 + ["agent", "tool"])
            message = {"conversation": conversation, "role": role, "at": at, "kind": kind}
            messages.append(message | {"message_id": number})
    return messages


def brute_force(messages, days, zone):
    by_conversation = {}
    for message in messages:
        if message["role"] == "user" and message["kind"] == "chat":
            day = message["at"].astimezone(zone).date()
            by_conversation.setdefault(message["conversation"], []).append(day)
    lives = by_conversation.values()
    return Counts(
        sum(min(life) in days for life in lives),
        sum(min(life) < min(days) and any(day in days for day in life) for life in lives),
        sum(day in days for life in lives for day in life),
    )


@pytest.mark.parametrize(
    ("seed", "zone", "now"),
    [
        (1, "Asia/Shanghai", "2027-01-04T04:00Z"),
        (2, "America/New_York", "2027-03-15T12:00Z"),
        (3, "Europe/Berlin", "2027-10-31T22:30Z"),
        (4, "America/Santiago", "2027-09-06T12:00Z"),  # its clocks change at midnight
        (5, "Asia/Kathmandu", "2027-06-01T18:15Z"),
        (6, "Australia/Lord_Howe", "2027-04-05T00:00Z"),
    ],
)
def test_both_sources_match_a_brute_force_count(
    database, clock, configure, monkeypatch, seed, zone, now
):
    rng, zone = random.Random(seed), ZoneInfo(zone)
    clock.move_to(now)
    messages = generate(rng, datetime.now(UTC), zone)
    arrivals = messages + rng.sample(messages, 80)
    rng.shuffle(arrivals)
    for message in arrivals[:30]:
        record_message(**message)
    for start in range(30, len(arrivals), 100):
        record_messages(arrivals[start : start + 100])

    threads = {m["conversation"]: Thread(m["conversation"] + 1, m["kind"]) for m in messages}
    Thread.objects.using(database.alias).bulk_create(threads.values())
    Line.objects.using(database.alias).bulk_create(
        Line(
            thread_id=m["conversation"] + 1, author=m["role"].replace("user", "human"), sent=m["at"]
        )
        for m in messages
    )
    monkeypatch.setattr("django.db.router.db_for_read", lambda *args, **hints: database.alias)

    today = datetime.now(zone).date()
    days = [today - timedelta(days=back) for back in range(365)]
    expected = {
        name: brute_force(messages, [days[n] for n in backs], zone)
        for name, backs in DAYS_BACK.items()
    }
    daily = {day: n for day in days[:90] if (n := brute_force(messages, [day], zone)) != Counts()}
    for source in (None, "tests.hostapp.activity.source"):
        configure(TIME_ZONE=zone.key, ACTIVITY_SOURCE=source)
        assert windows() == expected
        quarter = day_span(days[89], today, zone)
        assert panel.configured_source().days(quarter, zone) == daily
        assert panel.configured_source().messages_by_day(quarter, zone) == {
            day: counts.user_messages for day, counts in daily.items()
        }
