import time
from functools import partial
from typing import Any

from django.core.management import CommandError, CommandParser

from envhealth.management.base import EnvhealthCommand, tick_line
from envhealth.tick import retire, schedule, startup
from envhealth.tick.run import Tick, TickResult, logged


class Command(EnvhealthCommand):
    help = "Compare the environment with its baseline, and report any change."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument(
            "--dry-run", action="store_true", help="Decide, but store and send nothing."
        )
        mode.add_argument("--loop", action="store_true", help="Tick every 5 minutes until stopped.")
        mode.add_argument(
            "--forget", nargs="+", metavar="KEY", help="Stop watching a retired name or process."
        )
        parser.add_argument(
            "--reset",
            action="store_true",
            help="Take a new baseline quietly. Forget ranges, held changes and undeclared calls.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        self._options = options
        tick = Tick(
            dry_run=options["dry_run"],
            reset=options["reset"],
            forget=retire.keys_of(options["forget"]) if options["forget"] else (),
            scheduled=not options["verbosity"],
        )
        if options["loop"]:
            with schedule.until_interrupted():
                startup.wait_for_servers(since=time.monotonic())
                self._report(logged(tick.run()))
                again = partial(schedule.tick_once, self._report)
                schedule.run_loop(schedule.TickSchedule.after_first_tick(), again)
            return
        result = tick.run()
        if result.action == "busy" and (tick.reset or tick.forget):
            raise CommandError("Nothing was changed, because another tick is running; try again.")
        self._report(result)
        if result.unsaved:
            raise CommandError(result.unsaved)

    def _report(self, result: TickResult) -> None:
        if self._options["json"]:
            self.say_json(result.as_dict())
        elif self._options["verbosity"]:
            self.say(tick_line(result) + (" (dry run)" if self._options["dry_run"] else ""))
