"""The site's own SQLite database, which it migrates by itself. It never migrates another."""

import logging
import pkgutil
import sqlite3
from contextlib import closing
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import Error, connection

from envhealth.infra import files
from envhealth.infra.errors import describe

logger = logging.getLogger("habitat_site")


def prepare(*, migrate: bool = True) -> None:
    """Create and migrate the SQLite file. This never raises, because a tick can run without it."""
    file = getattr(settings, "EMBEDDED_DATABASE", None)
    if file is None or str(file) != str(connection.settings_dict["NAME"]):
        return
    if not files.is_writable():
        return
    try:
        files.create(file)  # it holds sessions, and SQLite would let anyone read it
        if migrate:
            with files.locked(file.with_suffix(".lock"), wait=True):
                if _is_behind(file):
                    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    except (OSError, Error) as error:
        logger.warning("Cannot migrate %s: %s", file, describe(error))
    finally:
        connection.close()


def _is_behind(file: Path) -> bool:
    """Whether a migration is missing. Only names are compared, as loading them is slow."""
    try:
        with closing(sqlite3.connect(file, timeout=0.1)) as database:
            applied = set(database.execute("SELECT app, name FROM django_migrations"))
    except sqlite3.Error as error:
        # A locked or damaged file is for the command itself to report.
        return "no such table" in str(error)
    return any(
        (app.label, module.name) not in applied
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    )
