import json

import pytest

from envhealth.api import record_message, system_prompt, user_activity, user_activity_stats
from tests.support.readings import inbox, tick

KEY = "anima:cache:user-activity-stats"


def count(window="today", **arguments):
    return user_activity(**arguments).windows[window].user_messages


def test_the_panel_is_computed_once_a_day_under_its_exact_key(sqlite, redis, clock):
    tick()
    record_message("c", "user")
    assert count() == 1
    record_message("c", "user")
    clock.tick(3600)

    assert (count(fresh=True), count()) == (2, 1)
    assert "counted at 2027-01-04 12:00 +08:00" in user_activity_stats()
    assert json.loads(redis.call("GET", KEY))["day"] == "2027-01-04"
    assert 0 < redis.call("TTL", KEY) <= 12 * 3600
    clock.move_to("2027-01-05T00:00+08:00")
    assert count("yesterday") == 2
    assert (tick().action, inbox()) == ("quiet", [])


def test_without_redis_processes_share_a_file(sqlite, site):
    record_message("c", "user")
    assert count() == 1
    record_message("c", "user")
    assert "Today: 1 user message," in site.run("envhealth_prompt").stdout
    live = json.loads(site.run("envhealth_activity", "--json").stdout)
    assert live["windows"]["last_7d"] == {"created": 1, "updated": 0, "user_messages": 2}
    assert site.run("envhealth_activity").stdout.split()[-4:] == ["last_365d", "1", "0", "2"]


@pytest.mark.parametrize("fault", ["stopped", "out_of_memory"])
def test_the_file_stands_in_for_a_failing_redis(sqlite, redis, clock, fault):
    with getattr(redis, fault)():
        tick()
        record_message("c", "user")
        assert count() == 1
        record_message("c", "user")
        assert count() == 1


def test_a_damaged_copy_or_one_for_another_zone_is_replaced(sqlite, redis, clock, configure):
    configure(INSTANCE="east")
    redis.call("SET", f"{KEY}:east", "{")
    record_message("c", "user")
    assert count() == 1
    record_message("c", "user")
    configure(TIME_ZONE="Asia/Tokyo")
    assert count() == 2
    assert json.loads(redis.call("GET", f"{KEY}:east"))["time_zone"] == "Asia/Tokyo"


def test_a_new_conversation_has_the_first_messages_of_the_day(sqlite):
    assert "No message from the user" in system_prompt("first")
    record_message("first", "user")
    assert "Today: 1 user message," in system_prompt("second")


def test_a_count_that_found_no_message_is_not_stored(sqlite, redis):
    assert count() == 0
    assert redis.call("GET", KEY) is None


def test_a_stored_count_that_found_no_message_is_not_used(sqlite, redis):
    redis.call("SET", KEY, json.dumps(user_activity().as_dict()))
    record_message("c", "user")
    assert count() == 1
