"""A small Django project, on the benchmark's PostgreSQL and Redis.

With `envhealth_tick` it is a host's own manage.py. Otherwise it is the yardstick: it does the least
that still looks at both servers. `--pause-gc` starts it as the `habitat` command does.
"""

import gc
import os
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings

is_host = "envhealth_tick" in sys.argv
url = urlsplit(os.environ["DATABASE_URL"])
database = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
contrib = ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")
settings.configure(
    INSTALLED_APPS=[f"django.contrib.{name}" for name in contrib] + ["envhealth"] * is_host,
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
    CACHES={
        "default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"]}
    },
    TIME_ZONE="Asia/Shanghai",
    # As the ready site has them, so that this tick finds the same state unchanged.
    ROOT_URLCONF="habitat_site.urls",
    ENVHEALTH={
        "PIDFILE": os.environ["ENVHEALTH_PIDFILE"],
        "VERSION": os.environ["ENVHEALTH_VERSION"],
    },
)

if is_host:
    from django.core.management import execute_from_command_line

    execute_from_command_line()
    sys.exit()

if "--pause-gc" in sys.argv:
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()
else:
    django.setup()

from django.db import connection  # noqa: E402
from django_redis import get_redis_connection  # noqa: E402

with connection.cursor() as cursor:
    cursor.execute("SELECT 1")
get_redis_connection().ping()
