"""What the commands print about a baseline and a tick."""

import json
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError
from django.db import Error

from envhealth.conf import conf
from envhealth.core.fields import Value
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.tick.run import TickResult

_OUTCOMES = {
    "baseline_init": "the current values are now the baseline",
    "quiet": "no changes",
    "busy": "another tick of this instance is running",
}


class EnvhealthCommand(BaseCommand):
    """Reports an error in one line, and skips the host's system checks."""

    requires_system_checks = []

    def needs_state(self, options: Mapping[str, Any]) -> bool:
        """False where it runs a host's own work, which a wrong setting of ours must not stop."""
        return True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.needs_state(options) and (errors := conf.fatal_errors()):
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


def tick_line(result: TickResult) -> str:
    text = _OUTCOMES.get(result.action) or result.title
    critical = [what for key, what in result.critical.items() if key not in result.changed_keys]
    if critical:
        return f"{result.action}: {text}; critical: {'; '.join(critical)}"
    return f"{result.action}: {text}"


def marker_table(markers: Mapping[str, Value]) -> str:
    width = max(map(len, markers), default=0)
    return "\n".join(f"  {key:{width}}  {value}" for key, value in markers.items())
