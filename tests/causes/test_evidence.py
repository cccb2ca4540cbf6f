"""An incident claims no more than was seen."""

import shutil
import subprocess

import pytest

from envhealth import api
from tests.support.readings import inbox, tick, tick_probing, titles


def test_the_worst_value_is_given_as_the_worst(sqlite, clock):
    for share in [0.5, *[0.91] * 16, *[0.98] * 3, 0.5]:
        clock.tick(300)
        tick(memory_limit_band=share)
    said = "Memory was nearly full on 2027-01-04 from 12:10 to 13:45 (1 h 35 min; ≥97% at worst)."
    assert said in api.system_prompt()


def test_a_disk_that_is_unmounted_has_not_recovered(sqlite, mount, tmp_path, configure, webhook):
    configure(DISKS={"media": (folder := mount(tmp_path / "media", "size=10m"))})
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free * 99 // 100))
    tick()
    subprocess.run(["umount", folder], check=True)
    try:
        tick()
    finally:
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    assert (inbox()[-1].severity, "success" in webhook.types) == ("warning", False)
    assert titles()[-1] == "The disk media is no longer mounted"


@pytest.mark.parametrize("by_http", [False, True])
def test_missing_servers_are_counted_and_named(sqlite, client, configure, by_http):
    configure(API_TOKEN="token")
    api.register_habitat()
    for connected, missing in [(0, []), (1, ["github", "mail"])]:
        facts = {"connected": connected, "servers": 3 * connected, "missing": missing}
        if by_http:
            headers = {"Authorization": "Bearer token"}
            assert (
                client.post("/api/mcp/", facts, "application/json", headers=headers).status_code
                == 200
            )
        else:
            api.report_mcp(**facts)
        tick_probing("mcp_connected", "mcp_servers")
    notice = inbox()[-1]
    assert notice.title.startswith("2 of 3 MCP servers are not connected")
    for text in (notice.title + notice.body, api.notification_context().text):
        assert (text.count("github"), text.count("mail")) == (1, 1)
