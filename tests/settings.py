"""The site's settings in a scratch HOME, with a PostgreSQL alias that the fixtures fill in."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("DATABASE_URL", "REDIS_URL", "FREEANIMA_", "ENVHEALTH_", "PG")):
        del os.environ[name]
os.environ["FREEANIMA_HOME"] = scratch = tempfile.mkdtemp(prefix="envhealth-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

from habitat_site.settings import *  # noqa: E402, F403
