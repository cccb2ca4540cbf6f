"""The site's settings. To change them, set the variables in docs/reference.md."""

import math
from pathlib import Path
from typing import Any

from envhealth import __version__
from envhealth.conf import DEFAULT_TIMEOUT
from envhealth.conf.parsers import parse_flag, parse_language
from envhealth.cron import TICK
from habitat_site import environment, parsers, secret_key

_env = environment.Environment()
_package = Path(__file__).resolve().parent
_in_checkout = (_package.parent / "manage.py").is_file() and not (_package / "templates").is_dir()

ENVHEALTH = _env.app_settings()
ENVHEALTH_DEFAULT_VERSION = None if _env.get("ENVHEALTH_VERSION", str) else __version__
ENVHEALTH_VARIABLE_ERRORS = _env.errors
_language = ENVHEALTH["LANGUAGE"] and parse_language(ENVHEALTH["LANGUAGE"])
_timeout = float(ENVHEALTH["TIMEOUT"] or DEFAULT_TIMEOUT)

TIME_ZONE: str = ENVHEALTH["TIME_ZONE"] or "Asia/Shanghai"
LANGUAGE_CODE: str = _language or "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]

EMBEDDED_DATABASE = _env.home / "habitat.sqlite3"
_database: dict[str, Any] = _env.get("DATABASE_URL", parsers.database) or {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": EMBEDDED_DATABASE,
}
if _database["ENGINE"].endswith("sqlite3"):
    _options: dict[str, Any] = {"transaction_mode": "IMMEDIATE", "timeout": 20}
else:
    _options = {"connect_timeout": math.ceil(_timeout)}
DATABASES = {"default": _database | {"OPTIONS": _options | _database.get("OPTIONS", {})}}

if _redis_url := _env.get("REDIS_URL", parsers.redis):
    CACHES: dict[str, dict[str, Any]] = {
        "default": {
            "BACKEND": "django_redis.cache.RedisCache",
            "LOCATION": [_redis_url],
            "OPTIONS": {"SOCKET_TIMEOUT": _timeout, "SOCKET_CONNECT_TIMEOUT": _timeout},
        }
    }

DEBUG = bool(_env.get("ENVHEALTH_DEBUG", parse_flag))
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS += _env.get("ENVHEALTH_ALLOWED_HOSTS", parsers.hosts) or []
if _env.get("ENVHEALTH_HTTPS", parse_flag):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 30 * 24 * 3600
    # HSTS for subdomains and preloading bind a whole domain, which is not this site's to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
SECRET_KEY = secret_key.load_or_create(_env.home)

INSTALLED_APPS = [
    "habitat_site",
    "envhealth",
    "django_crontab",
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py loads the pages, so a tick does not
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    # The admin follows the browser's language unless one is set.
    *([] if _language else ["django.middleware.locale.LocaleMiddleware"]),
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_package.parent / "templates"] if _in_checkout else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ROOT_URLCONF = "habitat_site.urls"
WSGI_APPLICATION = "habitat_site.wsgi.application"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # there is no collectstatic step

CRONJOBS = [TICK]
CRONTAB_DJANGO_MANAGE_PATH = str(
    _package.parent / "manage.py" if _in_checkout else _package / "__main__.py"
)
CRONTAB_ENVIRONMENT_HINT = str(_env.home / environment.FILE)

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    # Changes go to the inbox. On stderr too, cron would mail each one.
    "filters": {"no_changes": {"()": lambda: lambda record: record.name != "envhealth.changes"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "level": "WARNING", "filters": ["no_changes"]}
    },
    "root": {"handlers": ["stderr"]},
    "loggers": {"waitress.queue": {"level": "ERROR"}},
}
