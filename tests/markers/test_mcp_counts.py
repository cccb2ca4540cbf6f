import pytest

from envhealth import api
from tests.support.readings import inbox, tick, tick_probing
from tests.support.servers import end


@pytest.mark.parametrize("counts", [{"mcp_connected": 0}, {"mcp_servers": 4}])
def test_fewer_connections_than_servers_are_a_warning_while_that_lasts(sqlite, webhook, counts):
    tick()
    for _ in range(3):
        tick(**counts)
    (condition,) = api.environment_status()["conditions"]
    assert (condition["key"], condition["level"]) == ("mcp_connected", "warning")
    assert [row.severity for row in inbox()] == ["warning"]
    tick()
    assert (api.environment_status()["conditions"], webhook.types) == ([], ["warning", "success"])


def test_a_stopped_habitat_has_no_connections_to_miss(sqlite):
    tick(boot_started_at="stopped", mcp_connected=0)
    assert [found["key"] for found in api.environment_status()["conditions"]] == ["boot_started_at"]


def test_counts_that_come_before_the_pid_file_are_kept_for_that_process(
    sqlite, start, configure, tmp_path
):
    configure(PIDFILE=(pidfile := tmp_path / "pid"))
    assert api.report_mcp(2, 3)
    connected = []
    for _ in range(2):
        pidfile.write_text(str((habitat := start()).pid))
        connected.append(tick_probing("mcp_connected").markers["mcp_connected"])
        end(habitat)
    assert connected == [2, 0]


@pytest.mark.parametrize("before", [3, 0])
def test_a_stopped_habitat_is_no_push_about_its_connections(sqlite, webhook, before):
    tick()
    tick(mcp_connected=before)
    webhook.messages.clear()
    tick(mcp_connected=0, boot_started_at="stopped")
    assert [line for line in webhook.lines if "MCP" in line] == []
    tick(boot_started_at="again")
    assert sum("MCP connections: 0 → 3" in line for line in webhook.lines) == (before == 0)
