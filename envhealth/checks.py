"""System checks. They connect to the database only when it is named with `--database`."""

import re
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.core.exceptions import ImproperlyConfigured

from envhealth.conf import KEYS, conf
from envhealth.infra import files
from envhealth.infra.errors import describe

_MISSPELT = re.compile(rf"(?!ENVHEALTH$)ENV_?HEA?L?T?H(_(SETTINGS|CONFIG|{'|'.join(KEYS)}))?")


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    hint = "The keys and their values are listed in docs/reference.md."
    wrong = [_wrong(error, hint, "E001") for error in conf.errors()]
    return wrong if conf.fatal_errors() else [*wrong, *_imports(), *_push(), *_surroundings()]


def _wrong(problem: object, hint: str, code: str) -> CheckMessage:
    """An error for `check`, but elsewhere a warning, so that `runserver` and `migrate` go on."""
    from envhealth.markers.processes.system import is_inside

    kind = Error if is_inside("django.core.management.commands.check") else Warning
    return kind(str(problem), hint=hint, id=f"envhealth.{code}")


@register(Tags.database)
def check_database(databases: Sequence[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """These are only warnings, because an error would stop the host's `migrate`."""
    from django import db

    from envhealth.infra.tick_db import inspect_database

    if conf.fatal_errors() or conf.database not in (databases or ()):
        return []
    try:
        found = inspect_database(db.connections[conf.database])
    except db.Error as error:
        return [Warning(f"Cannot examine the database: {describe(error)}.", id="envhealth.W007")]
    if sys.argv[1:2] == ["migrate"]:  # `migrate` runs the checks first, and is about to fix this
        found = found._replace(migrated=True)
    return [Warning(f"{found.cause}.", id="envhealth.W007")] if found.cause else []


def _imports() -> list[CheckMessage]:
    from envhealth.activity import panel
    from envhealth.agent import sections
    from envhealth.markers.calls import jobs
    from envhealth.markers.registry import Registry

    loaders: dict[str, tuple[Callable[[], object], str]] = {
        "E003": (sections.check_setting, "List (id, order, callable or its dotted path) entries."),
        "E004": (panel.configured_source, "Name an envhealth.api.ActivitySource over a queryset."),
    }
    hint = "MARKERS lists dotted paths of envhealth.api.Marker objects. DISKS maps names to paths."
    markers = Registry()
    messages = [_wrong(error, hint, "E002") for error in markers.problems]
    hint = "JOBS maps names to schedules. Its entry replaces the one of that name in CRONJOBS."
    messages += [_wrong(error, hint, "E006") for error in jobs.declared().problems]
    messages += [Warning(str(error), id="envhealth.W009") for error in markers.wrongly_ignored()]
    for code, (loader, hint) in loaders.items():
        try:
            loader()
        except ImproperlyConfigured as error:
            messages.append(_wrong(error, hint, code))
    return messages


def _push() -> list[CheckMessage]:
    from envhealth.infra import push_targets

    hint = "Try envhealth_test_push."
    return [
        _wrong(f'ENVHEALTH["NOTIFY_URLS"]: {problem}.', hint, "E005")
        for problem in push_targets.unusable()
    ]


def _surroundings() -> list[CheckMessage]:
    from django.db import connections

    names = [app.name for app in apps.get_app_configs()]
    misspelt = [name for name in dir(settings) if _MISSPELT.fullmatch(name)]
    findings = {
        "W002": (
            not files.is_writable(),
            f"HOME, {conf.home}, is not a folder that this user can write to.",
            'Change its owner or mode, or set ENVHEALTH["HOME"].',
        ),
        "W003": (
            "django_crontab" in names[: names.index("envhealth")],
            "django_crontab's own crontab command hides envhealth's, which schedules the tick.",
            "List envhealth before django_crontab in INSTALLED_APPS.",
        ),
        "W004": (
            0 < len(conf.api_token) < 16,
            'ENVHEALTH["API_TOKEN"] is short enough to be guessed.',
            "Use at least 16 random characters.",
        ),
        "W005": (
            conf.language != "en" and not settings.USE_I18N,
            'ENVHEALTH["LANGUAGE"] has no effect while translation is off.',
            "Set USE_I18N = True.",
        ),
        "W006": (
            connections[conf.database].vendor not in ("postgresql", "sqlite"),
            "envhealth supports PostgreSQL and SQLite only.",
            'Point ENVHEALTH["DATABASE"] at a database of either kind.',
        ),
        "W008": (
            any("postg" in database.get("ENGINE", "") for database in settings.DATABASES.values())
            and all(map(find_spec, ("psycopg2", "psycopg"))),
            "psycopg2 is installed, but Django now uses psycopg 3, which envhealth installs.",
            "Uninstall psycopg2 to accept that, or psycopg to stay on psycopg2.",
        ),
        "W010": (
            bool(misspelt),
            f"envhealth does not read the setting {', '.join(misspelt)}.",
            "Put its settings in one dict named ENVHEALTH.",
        ),
    }
    return [
        Warning(text, hint=hint, id=f"envhealth.{code}")
        for code, (found, text, hint) in findings.items()
        if found
    ]
