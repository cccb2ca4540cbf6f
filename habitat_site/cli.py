"""The `habitat` command."""

import argparse
import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, handle_default_options

from habitat_site import embedded

# These either need no tables, or are how a person looks after the tables themselves.
_LEAVE_DATABASE = {
    "--help",
    "--version",
    "-h",
    "check",
    "crontab",
    "dbshell",
    "envhealth_status",
    "help",
    "makemessages",
    "makemigrations",
    "migrate",
    "showmigrations",
    "sqlmigrate",
    "version",
}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "habitat_site.settings")
    arguments = sys.argv[1:] or ["help"]
    _choose_settings(arguments)
    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"habitat: {error}")
    is_cron_job = arguments[:2] == ["crontab", "run"] and "--describe" not in arguments
    needs_tables = arguments[0] not in _LEAVE_DATABASE and "--help" not in arguments
    embedded.prepare(migrate=is_cron_job or needs_tables)
    execute_from_command_line()


def _choose_settings(arguments: list[str]) -> None:
    """Django reads --settings itself, but only after we have had to load them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    handle_default_options(parser.parse_known_args(arguments)[0])
