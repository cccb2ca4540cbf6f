"""The site's settings in a scratch HOME, with a PostgreSQL alias that the fixtures fill in."""

# ruff: noqa: E402, F403, F405

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("DATABASE_URL", "REDIS_URL", "FREEANIMA_", "ENVHEALTH_", "PG")):
        del os.environ[name]
os.environ["FREEANIMA_HOME"] = scratch = tempfile.mkdtemp(prefix="envhealth-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

from envhealth.conf import sandbox
from habitat_site.settings import *
from tests.support.servers import PASSWORD, postgres_bin

sandbox.is_automatic = False

INSTALLED_APPS = [*INSTALLED_APPS, "tests.hostapp"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
CRONTAB_EXECUTABLE = f"{scratch}/no-crontab"

# A file, not memory, so that the tick's threads and other processes share it.
DATABASES["default"]["TEST"] = {"NAME": f"{scratch}/test.sqlite3"}
DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA synchronous=OFF"
if postgres_bin():
    DATABASES["postgres"] = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "postgres",
        "USER": "envhealth",
        "PASSWORD": PASSWORD,
        "HOST": "127.0.0.1",
        "PORT": 1,
        "TEST": {"NAME": "habitat", "DEPENDENCIES": []},
    }
