from contextlib import suppress
from typing import Any

from envhealth import extras
from envhealth.management.base import EnvhealthCommand


class Command(EnvhealthCommand):
    help = "Serve this instance's environment, activity and agent inbox over MCP, on stdio."

    def handle(self, *args: Any, **options: Any) -> None:
        extras.require("mcp.server", "mcp", "The MCP server")

        from envhealth.mcp_server import build

        with suppress(KeyboardInterrupt):
            build().run("stdio")
