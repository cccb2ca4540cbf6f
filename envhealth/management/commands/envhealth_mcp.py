import os
from contextlib import suppress
from typing import Any

from envhealth.infra.errors import require_extra
from envhealth.management.base import EnvhealthCommand

STDOUT, STDERR = 1, 2


class Command(EnvhealthCommand):
    help = "Serve this instance's environment, activity and agent inbox over MCP, on stdio."

    def handle(self, *args: Any, **options: Any) -> None:
        require_extra("mcp.server", "mcp", "The MCP server")

        from envhealth.agent.mcp import build

        try:
            with suppress(KeyboardInterrupt):
                build().run("stdio")
        finally:
            # The SDK diverts stdout only while it serves. What the settings printed is still in
            # Python's buffer, and would reach the client on the way out.
            os.dup2(STDERR, STDOUT)
