# ruff: noqa: F403, F405
from habitat_site.settings import *

INSTALLED_APPS = [*INSTALLED_APPS, "health_check"]
ALLOWED_HOSTS = ["testserver"]
INBOX_SIZES = (1_000, 10_000, 1_000_000)
DATABASES |= {f"inbox{n}": DATABASES["default"] | {"NAME": f"inbox{n}"} for n in INBOX_SIZES}
