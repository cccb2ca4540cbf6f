"""The MCP server, which serves `agent_tools()`. Import it only with the `mcp` extra."""

from functools import wraps
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from envhealth import __version__
from envhealth.agent.tools import Tool, agent_tools
from envhealth.infra import request_timeout
from envhealth.infra.threads import OverrunError

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)


def build() -> MCPServer:
    server = MCPServer(
        "envhealth",
        instructions="Your own environment, your user's activity, and notices of what has changed.",
        version=__version__,
        log_level="WARNING",
    )
    for tool in agent_tools():
        writes = tool.__name__ == "notification_mark_read"
        server.add_tool(_served(tool), annotations=WRITES if writes else READS)
    return server


def _served(tool: Tool) -> Tool:
    """Add the time limit. The SDK runs each call on a worker thread, so none blocks another."""

    @wraps(tool)
    def call(**arguments: Any) -> dict[str, Any]:
        try:
            result = request_timeout.answer(tool.__name__, lambda: tool(**arguments))
        except OverrunError as error:
            raise ToolError(f"There was {error}; try later.") from None
        if "error" in result:
            raise ToolError(result["error"])
        return result

    return call
