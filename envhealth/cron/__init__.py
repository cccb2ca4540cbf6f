"""Scheduling the tick with django-crontab."""

TICK = ("*/5 * * * *", "django.core.management.call_command", ["envhealth_tick"], {"verbosity": 0})
