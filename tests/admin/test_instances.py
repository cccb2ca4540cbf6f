"""Other instances that share the database."""

import json
import re

import pytest

from envhealth import api
from envhealth.models import Baseline, Incident, StoredState
from tests.admin.paths import (
    BASELINES,
    INCIDENTS,
    INDEX,
    INSTANCES,
    NOTIFICATIONS,
    field,
    part,
    words,
)
from tests.support.readings import GIB, MIB, inbox, tick


@pytest.fixture
def others(page):
    return lambda: part(page(INSTANCES), "eh-others")


@pytest.fixture(params=["redis", None])
def either_store(request):
    return request.param and request.getfixturevalue("redis")


def tick_for(minutes, clock, **readings):
    for _ in range(minutes // 10):
        tick(**readings)
        clock.tick(600)


def test_each_shows_its_baseline_and_last_tick(postgres, either_store, elsewhere, others, clock):
    with elsewhere():
        tick_for(20, clock, hostname="far-away")
    assert "east All is well Last tick 10 minutes ago (2027-01-04 12:10 +08:00)" in others()
    assert "Host far-away" in others()
    clock.tick(600)
    assert "east Ticks have stopped" in others()


def test_a_condition_has_its_own_start_and_level(sqlite, either_store, elsewhere, others, clock):
    with elsewhere():
        tick_for(10, clock)
        tick_for(60, clock, disk_free_band=GIB // 2)
        assert Incident.objects.get().level == "critical"
        tick_for(120, clock, disk_free_band=int(1.5 * GIB))
    began = r"Warning The disk is low on space: 1.5 GiB left.*Began 2 hours ago \(2027-01-04 13:10 "
    assert re.search(began, others())


@pytest.mark.parametrize(("connected", "shown"), [([0, 2], "2"), ([0, 3] * 3, "3")])
def test_its_current_value_is_shown_and_not_its_worst(sqlite, elsewhere, others, connected, shown):
    with elsewhere():
        for count in [3, *connected]:
            tick(mcp_connected=count)
    assert f"MCP connections {shown}" in others()
    assert "MCP connections 0" not in others()


def test_its_own_ignore_counts_and_ours_does_not(
    sqlite, either_store, elsewhere, others, configure
):
    configure(IGNORE=["memory_limit_band"])
    with elsewhere(IGNORE=["disk_free_band"]):
        tick(disk_free_band=700 * MIB, memory_limit_band=0.99)
    assert re.match(r"east 1 thing is wrong Last tick [^)]*\) Critical Memory is about", others())


def test_instability_is_shown(sqlite, either_store, elsewhere, others):
    with elsewhere():
        for version in "121212":
            tick(hub_version=version)
    assert re.match(r"east No marker is bad, .* Unstable Version", others())


def test_a_silence_is_shown(sqlite, either_store, elsewhere, others):
    with elsewhere():
        tick()
        api.silence(60, "os", "new kernel")
    assert re.search(r"Changes of OS are silenced until .* \(new kernel\)", others())


def test_one_with_a_redis_of_its_own_has_its_true_last_tick(
    sqlite, redis, elsewhere, others, clock
):
    with elsewhere():
        tick_for(60, clock)
    redis.call("FLUSHALL")
    assert "east All is well Last tick 10 minutes ago" in others()


def test_our_own_baseline_from_the_database_has_the_same_times(sqlite, home, page, clock):
    tick_for(10, clock)
    tick_for(180, clock, disk_free_band=GIB // 2)
    (home / "env-health-baseline.json").unlink()
    assert "Began 3 hours ago" in part(page(BASELINES), "eh-overview")
    assert "Read from the database" in part(page(BASELINES), "eh-current")


def test_a_thousand_are_paged_with_those_in_trouble_first(sqlite, elsewhere, page):
    with elsewhere("zz"):
        tick(disk_free_band=GIB // 2)
    with elsewhere("n000"):
        tick()
    well = StoredState.objects.get(instance="n000").document
    stale = json.dumps(json.loads(well) | {"last_tick": {"at": 1}})
    StoredState.objects.bulk_create(
        StoredState(instance=f"n{n:03}", document=stale if n == 500 else well)
        for n in range(1, 999)
    )
    first = page(INSTANCES)
    assert re.findall(r"<summary>\s*<strong>(\w+)", first)[:3] == ["zz", "n500", "n000"]
    assert max(len(first), len(page(BASELINES))) < 200_000
    assert "n998" in page(f"{INSTANCES}?p=40")


def test_another_can_be_retired_and_this_one_cannot(sqlite, redis, elsewhere, admin_client):
    with elsewhere("beta"):
        tick(disk_free_band=GIB // 2)
    tick()
    retire = f"{BASELINES}retire/?instance="
    assert admin_client.post(f"{retire}(default)").status_code == 404
    assert "Retire beta?" in admin_client.get(f"{retire}beta").text
    assert Baseline.objects.count() == 2
    after = admin_client.post(f"{retire}beta", follow=True).text
    assert ("The instance beta is retired." in after, "eh-others" in after) == (True, False)
    assert (Baseline.objects.get().instance, Incident.objects.exists()) == ("", False)


def test_a_retired_one_that_ticks_again_is_back_whole(
    sqlite, redis, elsewhere, others, admin_client
):
    for _ in range(2):
        with elsewhere("beta"):
            tick(disk_free_band=GIB // 2)
        assert "beta 1 thing is wrong" in others()
        assert (Baseline.objects.count(), Incident.objects.count()) == (1, 1)
        admin_client.post(f"{BASELINES}retire/?instance=beta")
        assert (StoredState.objects.exists(), Incident.objects.exists()) == (False, False)


@pytest.mark.parametrize("method", ["get", "post"])
def test_retiring_one_twice_leads_to_the_list(sqlite, elsewhere, admin_client, method):
    with elsewhere("beta"):
        tick()
    retire = f"{BASELINES}retire/?instance=beta"
    admin_client.post(retire)
    response = getattr(admin_client, method)(retire, follow=True)
    assert response.redirect_chain == [(INSTANCES, 302)]
    assert "no longer in the database" in response.text


@pytest.mark.parametrize("path", [INDEX, INSTANCES])
def test_a_disk_that_only_another_watches_has_its_name_and_reading(
    sqlite, elsewhere, page, tmp_path, path
):
    tick()
    with elsewhere(DISKS={"data": str(tmp_path)}):
        tick(**{"data.disk_use": 0.98})
    assert "The disk data is almost full: 98%" in words(page(path))


@pytest.fixture
def failing_calls_elsewhere(sqlite, elsewhere):
    tick()
    with elsewhere():
        tick()
        for _ in range(3):
            api.track("model").record("timeout")
        tick()


@pytest.mark.parametrize("path", [INCIDENTS, f"{INCIDENTS}?q=calls+to+model"])
def test_a_list_has_the_labels_of_each_rows_instance(failing_calls_elsewhere, page, path):
    rows = page(path).partition('id="result_list"')[2]
    assert "Calls to model" in rows


def test_a_revision_has_the_labels_of_its_instance(failing_calls_elsewhere, page):
    markup = page(f"{BASELINES}{Baseline.objects.latest('id').pk}/change/")
    assert "Calls to model" in field(markup, "marker_table")


def test_a_notice_has_the_labels_of_its_instance(failing_calls_elsewhere, page):
    markup = page(f"{NOTIFICATIONS}{inbox('user')[-1].pk}/change/")
    assert "Calls to model" in field(markup, "changes")
