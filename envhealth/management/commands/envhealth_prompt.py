from typing import Any

from django.core.management import CommandParser

from envhealth.agent.context import notification_context
from envhealth.agent.prompt import system_prompt
from envhealth.management.base import EnvhealthCommand


class Command(EnvhealthCommand):
    help = "Print what the agent would be given: the system prompt, then the notification context."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--conversation", metavar="KEY", help="Freeze the prompt for this key until 02:00."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        key = options["conversation"]
        parts = system_prompt(key), notification_context(key).text
        self.say("\n\n".join(filter(None, parts)))
