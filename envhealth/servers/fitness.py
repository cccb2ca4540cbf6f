"""Why a database that answers still cannot hold the inbox."""

import re
from typing import NamedTuple

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf

_SQLITE_LACKS = re.compile(r"no such (table|column): envhealth_|envhealth_\w+ has no column")
_QUERY = """
SELECT current_setting('transaction_read_only') = 'off', current_setting('server_encoding'),
    NOT EXISTS (
        SELECT FROM unnest(%s::text[], %s::text[]) AS wanted (relation, attribute)
        WHERE NOT EXISTS (
            SELECT FROM pg_attribute
            WHERE attrelid = to_regclass(relation) AND attname = attribute
        )
    )
"""


class Fitness(NamedTuple):
    writable: bool = True
    encoding: str = "UTF8"
    migrated: bool = True

    @property
    def cause(self) -> str:
        """A sentence without its full stop, or nothing if the database is fit."""
        alias = "" if conf.database == DEFAULT_DB_ALIAS else f" --database {conf.database}"
        with translation.override(conf.language):
            if self.encoding != "UTF8":
                return _(
                    "The database's encoding is %(encoding)s, which cannot hold notices; "
                    "use a UTF8 database"
                ) % {"encoding": self.encoding}
            if not self.migrated:
                return _("envhealth's tables are not migrated; run `%(command)s`") % {
                    "command": f"migrate{alias}"
                }
        return ""


def examine(connection: BaseDatabaseWrapper) -> Fitness:
    """On PostgreSQL this is one query, which waits for no lock on our tables."""
    wanted = [
        (model._meta.db_table, field.column)
        for model in apps.get_app_config("envhealth").get_models()
        if model._meta.managed
        for field in model._meta.concrete_fields
    ]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(_QUERY, [list(names) for names in zip(*wanted, strict=True)])
            return Fitness(*cursor.fetchone())
        tables = {table for table, _column in wanted} & {*connection.introspection.table_names()}
        found = {
            (table, column.name)
            for table in tables
            for column in connection.introspection.get_table_description(cursor, table)
        }
    return Fitness(migrated=found.issuperset(wanted))


def shows_no_migration(error: Exception) -> bool:
    return bool(_SQLITE_LACKS.search(str(error)))
