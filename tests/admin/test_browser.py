"""A person's tour of the admin, in Chromium, against `serve`."""

import re

from playwright.sync_api import expect, sync_playwright

from envhealth import api
from tests.admin.scene import stage

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def test_the_tour(sqlite, site, program):
    chromium = program("chromium", "chromium")
    stage()
    with site.serving("--create-admin") as server:
        api.notify("<img src=x onerror=alert(1)>", to="user")
        password = re.search(r"password (\S+)", server.log.read_text())[1]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
            errors, requests = [], []
            page.on(
                "console", lambda message: message.type == "error" and errors.append(message.text)
            )
            page.on("pageerror", errors.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(server.url)
            page.get_by_label("Username").fill("admin")
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Log in").click()
            visit_notifications(page)
            visit_baselines(page)
            visit_activity(page)

    assert errors == []
    assert [url for url in requests if not url.startswith(server.url)] == []


def visit_notifications(page):
    rows = page.locator("#result_list tbody tr")
    page.get_by_role("link", name="Notifications").first.click()
    expect(rows.first).to_contain_text("<img src=x onerror=alert(1)>")
    page.locator("#changelist-filter").get_by_role("link", name="Agent").click()
    page.locator("#searchbar").fill('"back after 35 min"')
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(1)
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("mark_read")
    page.locator("button[name=index]").click()
    expect(page.locator(".messagelist")).to_contain_text("1 notification marked as read")

    rows.get_by_role("link").click()
    expect(page.locator(".eh-table tbody tr").first).to_contain_text(re.compile(r"4-8GiB\s+<1GiB"))
    page.get_by_role("button", name="Mark as unread").click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Unread")


def visit_baselines(page):
    page.locator("#nav-sidebar").get_by_role("link", name="Baselines").click()
    page.get_by_role("button", name="Check now").click()
    expect(page.locator(".messagelist")).to_contain_text("Checked.")
    page.get_by_role("link", name="Revision 3", exact=True).click()
    expect(page.locator(".field-change_table")).to_contain_text(re.compile(r"connected\s+error"))
    page.get_by_role("link", name="Show notices").click()
    expect(page.locator(".field-headline")).to_have_text(["Redis is unreachable"] * 2)
    page.get_by_role("link", name="What the agent is given").click()
    expect(page.locator("#eh-prompt")).to_contain_text("<env_health>")


def visit_activity(page):
    page.locator("#nav-sidebar").get_by_role("link", name="User activity").click()
    expect(page.locator(".eh-chart rect")).to_have_count(90)
    assert page.locator(".eh-chart rect").first.bounding_box()["height"] > 0
    page.get_by_role("link", name="Earlier days").click()
    expect(page.get_by_role("link", name="Later days")).to_be_visible()
