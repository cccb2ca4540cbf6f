"""The least that a Django process can do and still look at PostgreSQL and Redis."""

import os
from urllib.parse import urlsplit

import django
from django.conf import settings

url = urlsplit(os.environ["DATABASE_URL"])
database = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
contrib = ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")
settings.configure(
    INSTALLED_APPS=[f"django.contrib.{name}" for name in contrib],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
    CACHES={
        "default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"]}
    },
)
django.setup()

from django.db import connection  # noqa: E402
from django_redis import get_redis_connection  # noqa: E402

with connection.cursor() as cursor:
    cursor.execute("SELECT 1")
get_redis_connection().ping()
