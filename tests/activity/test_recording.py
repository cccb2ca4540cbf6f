import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from functools import partial

import pytest
from django.db import connections, transaction

from envhealth.activity.source import Counts
from envhealth.api import record_message, record_messages, user_activity
from envhealth.models import Conversation


def today():
    return user_activity(fresh=True).windows["today"]


def on_a_thread(work, *arguments):
    try:
        return work(*arguments)
    finally:
        connections.close_all()


def test_an_id_counts_once_within_its_conversation(database, clock):
    assert [record_message(key, "user", message_id=1) for key in "aab"] == [True, False, True]
    assert [record_message("a", "user") for _ in range(2)] == [True, True]
    assert today() == Counts(2, 0, 4)


def test_a_conversation_keeps_its_first_kind(sqlite, clock):
    record_message("job", "agent", kind="cron")
    record_message("chat", "user")
    record_message("chat", "agent", kind="cron")
    assert [record_message(key, "user") for key in ("job", "chat")] == [False, True]


def test_activity_is_per_instance(sqlite, clock, configure):
    record_message("c", "user", message_id=1)
    configure(INSTANCE="other")
    assert today() == Counts()
    assert record_message("c", "user", message_id=1)


def test_concurrent_batches_neither_deadlock_nor_miscount(database, clock):
    messages = [{"conversation": n % 20, "role": "user", "message_id": n} for n in range(200)]
    batches = [random.Random(seed).sample(messages, 200) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(on_a_thread, [record_messages] * 6, batches)) == 200
    assert today() == Counts(20, 0, 200)


def test_of_concurrent_calls_with_one_id_one_returns_true(database, clock):
    with ThreadPoolExecutor(8) as pool:
        call = partial(record_message, "c", "user", message_id="m")
        assert sum(pool.map(on_a_thread, [call] * 8)) == 1


def test_an_open_transaction_does_not_hold_up_other_conversations(postgres, clock):
    record_message("a", "user")
    with ThreadPoolExecutor(1) as pool, transaction.atomic("postgres"):
        record_message("a", "user")
        assert pool.submit(on_a_thread, record_message, "b", "user").result(30)
    assert today() == Counts(2, 0, 3)


@pytest.mark.parametrize("known", [True, False])
def test_two_transactions_that_cross_conversations_both_commit(postgres, clock, known):
    if known:
        record_messages({"conversation": key, "role": "user"} for key in "ab")
    meeting = threading.Barrier(2, timeout=30)

    def request(keys):
        with transaction.atomic("postgres"):
            for key in keys:
                assert record_message(key, "user", message_id=keys)
                meeting.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(on_a_thread, [request] * 2, ["ab", "ba"]))
    assert [today(), today()] == [Counts(2, 0, 6 if known else 4)] * 2


def test_a_second_writer_does_not_wait_for_the_whole_request(postgres, clock):
    record_message("a", "user", message_id=1)
    batch = [{"conversation": "a", "role": "user", "message_id": n} for n in (1, 2, 3)]
    with ThreadPoolExecutor(1) as pool, transaction.atomic("postgres"):
        record_message("a", "user", message_id=2)
        assert pool.submit(on_a_thread, record_messages, batch).result(30) == 2
        assert pool.submit(on_a_thread, today).result(30) == Counts(1, 0, 3)
    assert today() == Counts(1, 0, 3)


def test_a_message_is_rolled_back_with_the_hosts_transaction(database, clock):
    with transaction.atomic(database.alias):
        record_message("a", "user")
        assert today() == Counts(1, 0, 1)
        transaction.set_rollback(True, database.alias)
    assert today() == Counts()


def test_a_batch_may_reach_its_limit_and_no_further(database, clock):
    batch = [{"conversation": n, "role": "user", "message_id": n} for n in range(10_001)]
    with pytest.raises(ValueError, match="more than 10,000"):
        record_messages(batch)
    assert record_messages(batch[1:]) == 10_000
    assert today() == Counts(10_000, 0, 10_000)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"at": datetime.fromisoformat("2027-01-01")}, "at is a naive datetime"),
        ({"at": date(2027, 1, 1)}, "at must be a datetime"),
        ({"at": datetime.min.replace(tzinfo=UTC)}, "at must be in the years"),
        ({"role": "robot"}, "role must be one of .* not 'robot'"),
        ({"kind": "secret"}, "kind must be one of .* not 'secret'"),
        ({"conversation": ""}, "conversation must not be empty"),
        ({"conversation": "k" * 256}, "conversation has 256"),
        ({"message_id": "\0"}, "message_id must not hold NUL"),
        ({"text": "hello"}, "text is not one of"),
    ],
)
def test_one_wrong_message_refuses_the_whole_batch(database, wrong, message):
    fine = {"conversation": "c", "role": "user"}
    with pytest.raises(ValueError, match=rf"messages\[1\]\.{message}"):
        record_messages([fine, fine | wrong])
    assert not Conversation.objects.exists()


@pytest.mark.parametrize("kind", ["chat", "cron"])
@pytest.mark.parametrize("commits", [True, False])
def test_a_message_that_had_to_wait_counts_whatever_the_other_transaction_does(
    postgres, clock, kind, commits
):
    call = partial(record_message, "new", "user", message_id=1)
    with ThreadPoolExecutor(1) as pool, transaction.atomic("postgres"):
        call(kind=kind)
        for _ in range(2):
            assert pool.submit(on_a_thread, call).result(30)
        transaction.set_rollback(not commits, "postgres")
    count = int(kind == "chat" or not commits)
    assert today() == Counts(count, 0, count)
    record_message("new", "user", message_id=2)
    assert today() == Counts(count, 0, 2 * count)
