import os
import sys
from contextlib import suppress
from typing import Any

from envhealth import extras
from envhealth.management.base import EnvhealthCommand

STDOUT, STDERR = 1, 2


class Command(EnvhealthCommand):
    help = "Serve this instance's environment, activity and agent inbox over MCP, on stdio."

    def handle(self, *args: Any, **options: Any) -> None:
        extras.require("mcp.server", "mcp", "The MCP server")

        from envhealth.mcp_server import build

        # stdout is the protocol's alone. The SDK diverts it while it serves, which leaves what the
        # settings printed, still in Python's buffer, and whatever is printed on the way out.
        protocol = os.dup(STDOUT)
        os.dup2(STDERR, STDOUT)
        sys.stdout.flush()
        os.dup2(protocol, STDOUT)
        os.close(protocol)
        try:
            with suppress(KeyboardInterrupt):
                build().run("stdio")
        finally:
            os.dup2(STDERR, STDOUT)
