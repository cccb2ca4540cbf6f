from typing import Any

from django.core.management import CommandParser

from envhealth.activity.panel import user_activity
from envhealth.infra import clock
from envhealth.management.base import EnvhealthCommand


class Command(EnvhealthCommand):
    help = "Count the user's activity now. The agent's cached copy is left as it is."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the counts as JSON.")

    def handle(self, *args: Any, **options: Any) -> None:
        activity = user_activity(fresh=True)
        if options["json"]:
            self.say_json(activity.as_dict())
            return
        row = "{:22}{:>10}{:>10}{:>15}".format
        self.say(f"User activity at {clock.stamp(activity.computed_at)} ({activity.time_zone})")
        self.say(row("window", "created", "updated", "user_messages"))
        for name, counts in activity.windows.items():
            self.say(row(name, counts.created, counts.updated, counts.user_messages))
