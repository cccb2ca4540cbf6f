import pytest

from envhealth.api import list_notifications, notification_context
from envhealth.models import Notification
from tests.support.readings import tick

NAMES = [f"habitat-{number}" for number in range(50)]


@pytest.mark.long
def test_of_fifty_instances_only_the_changed_one_is_told(postgres, redis, configure):
    def each(work):
        results = {}
        for name in NAMES:
            configure(INSTANCE=name)
            results[name] = work(name)
        return results

    assert set(each(lambda name: tick(hostname=name).action).values()) == {"baseline_init"}
    actions = each(lambda name: tick(hostname=name.replace("-17", "-moved")).action)

    assert {name: a for name, a in actions.items() if a != "quiet"} == {"habitat-17": "notified"}
    assert sorted(
        Notification.objects.values_list("instance", "recipient_kind", "recipient_id")
    ) == [
        ("habitat-17", "agent", "habitat-17"),
        ("habitat-17", "user", ""),
    ]
    seen = each(lambda name: notification_context().text or list_notifications())
    assert [name for name, something in seen.items() if something] == ["habitat-17"]
    assert len(redis.call("KEYS", "anima:kv:env-health-baseline:habitat-*")) == 50
