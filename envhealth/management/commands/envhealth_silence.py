from typing import Any

from django.core.management import CommandError, CommandParser

from envhealth.management.base import EnvhealthCommand
from envhealth.store import silences


class Command(EnvhealthCommand):
    help = "Hold notices and pushes for a deploy or maintenance. Needs no database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("duration", nargs="*", help="Such as 10m, 2h, 1h30m or 1d.")
        parser.add_argument("--keys", nargs="+", metavar="KEY", help="Only these markers.")
        parser.add_argument("--reason", default="", help="Shown in the status and to the agent.")
        parser.add_argument("--end", action="store_true", help="End all silences now.")

    def handle(self, *args: Any, **options: Any) -> None:
        duration, keys, reason = " ".join(options["duration"]), options["keys"], options["reason"]
        if options["end"] and (duration or keys or reason):
            raise CommandError("--end takes nothing else.")
        if options["end"]:
            line = "The silence has ended." if silences.end_silence() else "There was no silence."
        elif duration:
            line = str(silences.silence(silences.parse_duration(duration), keys, reason))
        else:
            raise CommandError("Give a duration first, as in `envhealth_silence 10m`, or --end.")
        if options["verbosity"]:
            self.say(line)
