"""The `habitat` command."""

import argparse
import gc
import os
import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import django
from django.apps import apps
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
        if arguments[0] == "envhealth_run" and command:
            _set_up_or_run_unwatched(arguments, command)
        else:
            _set_up_or_exit(arguments)
        gc.freeze()
        gc.enable()
    execute_from_command_line()


def command_line() -> str:
    """How to run this command from any shell. After `make run`, it is not on the PATH."""
    script = Path(sys.executable).with_name("habitat")
    return shlex.join([str(script)] if script.is_file() else [sys.executable, "-m", "habitat_site"])


def _set_up_or_exit(arguments: list[str]) -> None:
    try:
        _set_up(arguments)
    except ImproperlyConfigured as error:
        sys.exit(f"habitat: {error}")


def _set_up_or_run_unwatched(arguments: list[str], command: list[str]) -> None:
    """The command runs whatever is wrong, even if the settings are those of another project."""
    try:
        _set_up(arguments)
        if apps.is_installed("envhealth"):
            return
        problem = f"envhealth is not installed in {os.environ['DJANGO_SETTINGS_MODULE']}"
    except ImproperlyConfigured as error:
        problem = str(error)
    except (Exception, SystemExit) as error:
        # Its message is left out: without the settings, their secrets cannot be masked.
        problem = f"loading {os.environ['DJANGO_SETTINGS_MODULE']} raised {type(error).__name__}"

    from envhealth.infra.wrapper.child import become

    with suppress(OSError):
        print(f"habitat cannot record this run: {problem}", file=sys.stderr, flush=True)
    become(command)


def _set_up(arguments: list[str]) -> None:
    only_asks = arguments[0] == "help" or not {"--help", "-h"}.isdisjoint(arguments)
    secret_key.may_create = not only_asks
    django.setup()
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
