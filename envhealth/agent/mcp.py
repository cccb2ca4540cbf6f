"""The MCP server, which serves `agent_tools()`. Import it only with the `mcp` extra."""

import inspect
from functools import wraps
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BeforeValidator

from envhealth import __version__
from envhealth.agent.tools import Tool, agent_tools
from envhealth.infra import request_timeout
from envhealth.infra.threads import OverrunError

INSTRUCTIONS = (
    "These tools know the machine that you run on. Call notification_context at the start of each "
    "turn, and then notification_mark_read with its ids. Call environment when a tool, a server or "
    "a job fails, and incidents when you are asked what went wrong or why you were away."
)
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)


def _refuse_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


_Number = Annotated[int, BeforeValidator(_refuse_flag)]


def build() -> MCPServer:
    server = MCPServer(
        "envhealth", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING"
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

    # Otherwise pydantic would take `true` for the number 1, and mark that notice as read.
    strict: dict[object, object] = {int: _Number, list[int]: list[_Number]}
    plain = inspect.signature(tool)
    parameters = [
        p.replace(annotation=strict.get(p.annotation, p.annotation))
        for p in plain.parameters.values()
    ]
    call.__signature__ = plain.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call
