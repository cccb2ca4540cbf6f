"""The `habitat` command."""

import argparse
import gc
import os
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, handle_default_options

from envhealth import __version__
from habitat_site import embedded, secret_key

# Commands that do not migrate the embedded database first: they need no tables, or manage them.
_LEAVE_DATABASE = {
    "check",
    "crontab",
    "dbshell",
    "envhealth_run",
    "envhealth_silence",
    "envhealth_status",
    "makemessages",
    "makemigrations",
    "migrate",
    "showmigrations",
    "sqlmigrate",
}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "habitat_site.settings")
    arguments, command = sys.argv[1:] or ["help"], []
    if "--" in arguments[1:]:  # what follows is the command for `envhealth_run`, and not ours
        end = arguments.index("--", 1)
        arguments, command = arguments[:end], arguments[end + 1 :]
    if arguments[0] == "version" or "--version" in arguments:
        print(__version__)
        return
    _choose_settings(arguments)
    # The MCP server's stdout must carry only the protocol.
    with redirect_stdout(sys.stderr if arguments[0] == "envhealth_mcp" else sys.stdout):
        # Start-up is most of a tick's time, and collecting garbage during imports frees nothing.
        gc.disable()
        _set_up(arguments, command)
        gc.freeze()
        gc.enable()
    execute_from_command_line()


def command_line() -> str:
    """How to run this command from any shell. After `make run`, it is not on the PATH."""
    script = Path(sys.executable).with_name("habitat")
    return shlex.join([str(script)] if script.is_file() else [sys.executable, "-m", "habitat_site"])


def _set_up(arguments: list[str], command: list[str]) -> None:
    only_asks = arguments[0] == "help" or not {"--help", "-h"}.isdisjoint(arguments)
    secret_key.may_create = not only_asks
    try:
        django.setup()
    except ImproperlyConfigured as error:
        if arguments[0] == "envhealth_run" and command:
            print(f"habitat cannot record this run: {error}", file=sys.stderr, flush=True)
            os.execvp("sh", ["sh", "-c", 'exec "$@"', "sh", *command])
        sys.exit(f"habitat: {error}")
    if not only_asks:
        is_cron_job = arguments[:2] == ["crontab", "run"] and "--describe" not in arguments
        ticks = is_cron_job or "--habitat" in arguments
        embedded.prepare(migrate=ticks or arguments[0] not in _LEAVE_DATABASE)


def _choose_settings(arguments: list[str]) -> None:
    """Django reads --settings itself, but only after we have had to load them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    handle_default_options(parser.parse_known_args(arguments)[0])
