"""A person's tour of the admin, in Chromium, against `serve`."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from envhealth import api
from envhealth.infra import clock
from envhealth.models import Baseline, Incident, Snapshot
from tests.admin.paths import (
    ACTIVITY,
    AGENTS,
    BASELINES,
    INCIDENTS,
    INDEX,
    INSTANCES,
    NOTIFICATIONS,
    PREVIEW,
    REVISIONS,
)
from tests.admin.scene import stage, stage_incidents, stage_long_names, stage_others
from tests.support.readings import MIB, inbox, tick

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# What reaches past the window's edge, or past the edge of a box that cuts it off.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".results, .form-row")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.className || "page")"""

expect.set_options(timeout=30_000)


@pytest.fixture
def server(database, site):
    with site.serving("--create-admin") as server:
        yield server


@pytest.fixture
def browse(server, program):
    chromium = program("chromium", "chromium")

    @contextmanager
    def logged_in():
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
            page = browser.new_page(base_url=server.url)
            errors, requests = [], []
            page.on("console", lambda line: line.type == "error" and errors.append(line.text))
            page.on("pageerror", errors.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto("/")
            page.get_by_label("Username").fill("admin")
            page.get_by_label("Password").fill(
                re.search(r"password (\S+)", server.log.read_text())[1]
            )
            page.get_by_role("button", name="Log in").click()
            expect(page.locator("#eh-overview")).to_be_visible()
            yield page
        assert errors == []
        assert [url for url in requests if not url.startswith(server.url)] == []

    return logged_in


@pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgres", marks=pytest.mark.long)], indirect=True
)
def test_the_tour(browse, home, elsewhere):
    with elsewhere():
        tick()
    stage()
    tick(postgres="connected", redis="error", disk_free_band=712 * MIB)
    api.notify("<img src=x onerror=alert(1)>", to="user")
    agents_unread = len(api.list_notifications("agent"))
    with browse() as page:
        see_what_is_wrong(page)
        read_ones_own_notices(page)
        go_back_after_a_new_notice(page)
        follow_an_incident(page)
        take_a_notice_from_the_agent(page)
        silence_and_check(page)
        page_through_the_baselines(page)
        preview(page)
        page_through_the_activity(page)

    assert api.list_notifications("user") == []
    assert len(api.list_notifications("agent")) == agents_unread - 1 + 1  # one taken, one new
    assert (Snapshot.objects.count(), list(home.glob("user-activity*"))) == (0, [])


def see_what_is_wrong(page):
    overview = page.locator("#content > *").first
    expect(overview).to_contain_text("2 things are wrong")
    expect(overview).to_contain_text(re.compile(r"almost full: 712 MiB left\.\s+Began just"))
    expect(overview.locator("#eh-recent a").first).to_contain_text("PostgreSQL was unavailable")
    overview.get_by_role("link", name="The disk is almost full").first.click()
    expect(page.locator("#content h2").first).to_contain_text("The disk is almost full (since")
    expect(page.locator(".field-duration")).to_contain_text("open for")
    expect(page.locator(".field-advice")).to_contain_text("Delete old logs")
    page.go_back()
    overview.get_by_role("link", name="unread notices").click()


def read_ones_own_notices(page):
    page.wait_for_url("**/notification/?state=unread*")
    titles = [text.strip() for text in page.locator(".field-headline").all_text_contents()]
    assert (titles[0], len(titles)) == ("<img src=x onerror=alert(1)>", len(set(titles)))
    page.get_by_role("link", name="back after 35 min").click()
    expect(page.locator(".eh-changes tr").first).to_contain_text(re.compile(r"4-8GiB → <1GiB"))
    page.get_by_role("button", name="Mark as read").click()
    expect(page.locator(".field-headline")).to_have_count(len(titles) - 1)


def go_back_after_a_new_notice(page):
    page.wait_for_load_state()
    boxes = page.locator(".action-select")
    chosen = {boxes.nth(n).get_attribute("value") for n in (0, 1)}
    for n in (0, 1):
        boxes.nth(n).check()
    page.locator(".field-headline a").first.click()
    expect(page.locator("h1")).to_have_text("Notification")
    with ThreadPoolExecutor(1) as pool:  # Playwright has an event loop on this thread
        pool.submit(lambda: (api.notify("New", to="user"), connections.close_all())).result()
    page.go_back()
    expect(page.locator(".field-headline").first).to_contain_text("New")
    expect(page.locator(".action-counter")).to_contain_text("2 of")
    ticked = {box.get_attribute("value") for box in page.locator(".action-select:checked").all()}
    assert ticked == chosen


def follow_an_incident(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Incidents").click()
    expect(page.locator(".field-duration").first).to_contain_text("open for")
    page.get_by_role("link", name="30 days", exact=True).click()
    expect(page.locator("#eh-timeline h2")).to_contain_text("The last 30 days")
    page.get_by_role("link", name="24 hours", exact=True).click()
    expect(page.locator("#eh-timeline h2")).to_contain_text("The last 24 hours")
    page.wait_for_load_state()
    page.locator("#eh-filters summary", has_text="Level").click()
    page.keyboard.press("Escape")
    expect(page.locator("#eh-filters details[open]")).to_have_count(0)
    page.locator("#eh-filters summary", has_text="Marker").click()
    page.locator("#eh-filters").get_by_role("link", name="Redis").click()
    expect(page.locator(".field-subject")).to_have_count(1)  # the other was 25 hours ago
    expect(page.locator(".field-subject").first).to_be_in_viewport()
    page.get_by_role("group", name="PostgreSQL").locator("rect").click()
    expect(page.locator(".field-overlapping")).to_contain_text("The disk was low on space")
    expect(page.locator(".field-advice")).to_have_count(0)
    page.locator(".field-notices").get_by_role("link", name="back after 35 min").click()
    expect(page.locator(".field-incidents")).to_contain_text("PostgreSQL was unavailable")


def act_on_all(page):
    page.wait_for_load_state()  # a script makes the box select all
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("mark_read")
    page.locator("button[name=index]").click()


def take_a_notice_from_the_agent(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Agent's notifications").click()
    page.locator("#searchbar").fill('"back after 35 min"')
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**/?q=*")
    act_on_all(page)
    expect(page.locator("h1")).to_have_text("Take these notices from the agent?")
    page.get_by_role("button", name="Mark as read for the agent").click()
    expect(page.locator(".messagelist")).to_contain_text("1 notification marked as read")
    expect(page.locator("#searchbar")).to_have_value('"back after 35 min"')


def silence_and_check(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Baselines").click()
    expect(page.locator("#eh-current .eh-critical")).to_have_text(["error", "<1GiB"])
    page.get_by_label("Silence for").fill("90")
    page.get_by_label("Reason").fill("new disk")
    page.get_by_text("Silence only some markers").click()
    page.get_by_label("Free disk").check()
    page.get_by_label("Disk outlook").check()
    page.get_by_role("button", name="Start a silence").click()
    expect(page.locator(".errornote")).to_contain_text("not '90'")
    page.get_by_label("Silence for").fill("1h30m")
    page.get_by_role("button", name="Start a silence").dblclick()
    expect(page.locator(".eh-silence")).to_contain_text(re.compile(r"Disk outlook .* \(new disk"))
    page.get_by_role("button", name="End the silence").dblclick()
    expect(page.locator(".messagelist")).to_contain_text("The silence has ended")
    expect(page.locator(".eh-silence")).to_have_count(0)
    page.get_by_role("button", name="Check now").click()
    expect(page.locator(".messagelist")).to_contain_text("Checked, and reported")
    page.goto(f"{NOTIFICATIONS}?state=unread")
    act_on_all(page)
    expect(page.locator(".field-headline")).to_have_count(0)


def page_through_the_baselines(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Baselines").click()
    page.get_by_role("link", name="Revisions").click()
    expect(page.locator(".field-summary").first).to_be_in_viewport()
    page.get_by_role("link", name="Other instances").click()
    page.locator("#eh-others summary", has_text="east").click()
    expect(page.locator("#eh-others")).to_contain_text("habitat-1")
    page.get_by_role("link", name="Current baseline").click()


def preview(page):
    page.get_by_role("link", name="What the agent is given").click()
    page.get_by_label("Conversation").fill("c1")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#eh-frozen")).to_contain_text("has no frozen text")
    expect(page.locator("#eh-prompt")).to_contain_text("<user_activity>")


def page_through_the_activity(page):
    page.locator("#nav-sidebar").get_by_role("link", name="User activity").click()
    expect(page.locator(".eh-chart rect")).to_have_count(90)
    page.wait_for_load_state()
    assert page.locator(".eh-chart rect").first.bounding_box()["height"] > 0
    page.get_by_role("link", name="Earlier days").click()
    expect(page.get_by_role("link", name="Later days")).to_be_visible()


@pytest.mark.long
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_tour_of_other_instances(browse, elsewhere, tmp_path):
    stage_others(elsewhere, tmp_path)
    stage_incidents(100)
    tick(disk_free_band=1500 * MIB)
    with browse() as page:
        see_the_worst_first(page)
        tick_ten_notices_and_come_back(page)
        choose_today(page)
        retire_the_stopped_instance(page)


def see_the_worst_first(page):
    overview = page.locator("#eh-overview")
    expect(overview.locator("h2")).to_have_text("15 critical notices are unread")
    expect(overview.locator(".eh-heading")).to_have_text(
        ["2 other instances have trouble", "1 thing is wrong"]
    )
    expect(overview).to_contain_text(re.compile(r"instance east:\s+The disk data is almost full"))
    expect(overview).to_contain_text(re.compile(r"instance west:\s+Ticks have stopped"))
    overview.get_by_role("link", name="and 12 more").click()
    expect(page.locator(".field-headline")).to_have_count(15)


def tick_ten_notices_and_come_back(page):
    page.wait_for_load_state()
    page.locator(".action-select").nth(0).click()
    page.locator(".action-select").nth(9).click(modifiers=["Shift"])
    page.locator(".field-headline a").first.click()
    expect(page.locator("h1")).to_have_text("Notification")
    page.go_back()
    expect(page.locator(".action-counter")).to_have_text("10 of 15 selected")
    page.locator("select[name=action]").select_option("mark_read")
    page.locator("button[name=index]").dblclick()
    expect(page.locator(".messagelist")).to_contain_text("10 notifications marked as read")
    expect(page.locator(".action-counter")).to_have_text("0 of 5 selected")


def choose_today(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Incidents").click()
    page.locator("#eh-timeline a[href^='?day=']").first.click()
    expect(page.get_by_role("group", name="Free disk")).to_contain_text("▶")
    expect(page.locator("#eh-filters .eh-chosen")).to_contain_text("Period")
    expect(page.locator(".field-subject").nth(20)).to_have_count(0)
    page.locator("#eh-filters summary", has_text="Period").click()
    page.get_by_role("link", name="Any time").click()
    expect(page.locator(".field-subject")).to_have_count(50)


def retire_the_stopped_instance(page):
    page.goto(INDEX)
    page.get_by_role("link", name="Other instances").click()
    page.locator("#eh-others summary", has_text="west").click()
    page.get_by_role("link", name="Retire").click()
    page.get_by_role("button", name="Retire").dblclick()
    expect(page.locator(".messagelist")).to_have_text("The instance west is retired.")
    page.goto(INDEX)
    expect(page.locator("#eh-overview")).to_contain_text("Another instance has trouble")


@pytest.mark.long
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_no_page_scrolls_sideways_and_what_matters_is_on_a_phones_first_screen(browse, configure):
    stage()
    stage_long_names(configure)
    stage_incidents(300)
    notice = f"{NOTIFICATIONS}{inbox('user')[-2].pk}/change/"
    paths = ["/admin/", INDEX, NOTIFICATIONS, AGENTS, INCIDENTS, ACTIVITY, PREVIEW, notice]
    paths += [BASELINES, REVISIONS, INSTANCES, f"{NOTIFICATIONS}{inbox('user')[-1].pk}/change/"]
    paths += [f"{BASELINES}{Baseline.objects.latest('id').pk}/change/"]
    paths += [f"{INCIDENTS}{Incident.objects.latest('id').pk}/change/"]
    paths += [f"{INCIDENTS}{row.pk}/change/" for row in Incident.objects.filter(ended_at=None)]
    paths += [f"{INCIDENTS}?day={clock.today()}"]
    first_screen = {
        NOTIFICATIONS: ".field-headline",
        BASELINES: "[value='Start a silence']",
        f"{REVISIONS}?instance=(default)": ".field-summary",
        f"{INCIDENTS}?p=2#changelist": ".field-subject",
    }
    found = {}
    with browse() as page:
        for path in paths:
            page.goto(path)
            for summary in page.locator("#content summary").all():
                summary.click()
            for width, height in [(360, 740), (768, 1024), (844, 390), (1280, 800)]:
                page.set_viewport_size({"width": width, "height": height})
                found[path, width] = page.evaluate(TOO_WIDE)

        page.set_viewport_size({"width": 390, "height": 844})
        for path, selector in first_screen.items():
            page.goto(path)
            expect(page.locator(selector).first).to_be_in_viewport(ratio=1)
        page.goto(NOTIFICATIONS)
        expect(page.locator("label[for=action-toggle]")).to_be_visible()
        page.goto(notice)
        box, table = (
            page.locator(f".field-changes {s}").bounding_box() for s in (".readonly", "table")
        )
        assert box["height"] - table["height"] < 30
    assert {where: boxes for where, boxes in found.items() if boxes} == {}
