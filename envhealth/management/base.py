import json
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError
from django.db import Error

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError, describe


class EnvhealthCommand(BaseCommand):
    """Fails with one line, and is not stopped by a host's unrelated system checks."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if errors := conf.errors():
                raise errors[0]
            return super().execute(*args, **options)
        except (EnvhealthError, ImproperlyConfigured) as error:
            raise CommandError(error) from error
        except Error as error:
            raise CommandError(
                f"The database failed: {describe(error)}. Check that it is running and migrated."
            ) from error

    def say(self, text: str) -> None:
        """Write at once, in whatever encoding the terminal has."""
        encoding = getattr(self.stdout, "encoding", None) or "utf-8"
        self.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self.stdout.flush()

    def say_json(self, data: object) -> None:
        self.say(json.dumps(data))
