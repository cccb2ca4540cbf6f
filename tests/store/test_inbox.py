import pytest

from envhealth.api import list_notifications, mark_read, notify
from envhealth.models import Notification


def test_a_reference_is_told_once_and_an_empty_one_every_time(database):
    assert [len(notify("Backup failed", source_ref="backup:1")) for _ in range(2)] == [2, 0]
    assert [len(notify("Again")) for _ in range(2)] == [2, 2]
    assert [row.title for row in list_notifications()] == ["Again", "Again", "Backup failed"]


def test_read_state_is_per_row_and_per_instance(database, configure):
    users, agents = notify("Ours")
    configure(INSTANCE="other")
    assert (mark_read([users.pk, agents.pk]), list_notifications()) == (0, [])
    assert notify("Theirs", to="agent")[0].recipient_id == "other"
    configure(INSTANCE="")
    assert mark_read([users.pk], recipient="agent") == 0
    assert [mark_read([agents.pk, 10**9]) for _ in range(2)] == [1, 0]
    assert (list_notifications(), list_notifications(unread=False)) == ([], [agents])
    assert list_notifications("user") == [users]


def test_text_that_cannot_be_stored_is_replaced_and_the_notice_is_kept(database):
    notify("a\0b", "c\ud800d", source_ref="e\0", to=["agent"])
    (row,) = list_notifications()
    assert (row.title, row.body, row.source_ref) == ("a\ufffdb", "c\ufffdd", "e\ufffd")


def test_text_at_the_limits_is_kept_whole(database):
    reference = "".join(chr(0x20000 + n * 61) for n in range(500))
    notify("题" * 500, "文" * 100_000, reference)
    (row,) = list_notifications()
    assert (len(row.title), len(row.body), row.source_ref) == (500, 100_000, reference)
    assert mark_read(range(row.pk, row.pk + 10_000)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"title": "t" * 501}, "title has 501 characters; the limit is 500"),
        ({"title": " "}, "title must not be empty"),
        ({"body": "b" * 100_001}, "body has 100,001"),
        ({"body": None}, "body must be text"),
        ({"source_ref": "r" * 501}, "source_ref has 501"),
        ({"severity": "fatal"}, "severity must be one of .* not 'fatal'"),
        ({"to": ["user", "boss"]}, "to must be one of .* not 'boss'"),
        ({"to": []}, "to must name"),
    ],
)
def test_a_wrong_notice_is_refused(database, arguments, message):
    with pytest.raises(ValueError, match=message):
        notify(**{"title": "Fine"} | arguments)
    assert not Notification.objects.exists()


@pytest.mark.parametrize("ids", [5, "12", ["1"], [True], [2**63], range(10**12)])
def test_wrong_ids_are_refused(ids):
    with pytest.raises(ValueError, match="ids"):
        mark_read(ids)
