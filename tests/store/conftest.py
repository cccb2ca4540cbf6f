import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from django.core.management import call_command
from django.db import connection

from tests.support.releases import LAST_MIGRATIONS, RELEASED


@pytest.fixture
def upgrade(sqlite, redis, home, clock):
    def upgrade(release, stores=("redis", "home")):
        call_command("migrate", "envhealth", LAST_MIGRATIONS[release], verbosity=0)
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            database.executescript((RELEASED / release / "rows.sql").read_text())
        call_command("migrate", verbosity=0)
        if "home" in stores:
            shutil.copytree(RELEASED / release / "home", home)
        if "redis" in stores:
            for key, value in json.loads((RELEASED / release / "redis.json").read_text()).items():
                redis.call("SET", key, value)
        clock.move_to("2027-01-04T04:30Z")

    return upgrade
