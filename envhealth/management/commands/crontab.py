from argparse import SUPPRESS
from collections.abc import Mapping
from typing import Any

from django.core.management import CommandError, CommandParser

from envhealth.cron import trial
from envhealth.cron.jobs import Jobs
from envhealth.management.base import EnvhealthCommand
from envhealth.store.report import blindness_warnings
from envhealth.store.status import read_status


class Command(EnvhealthCommand):
    help = "Add, show or remove the crontab lines of the tick and of any CRONJOBS."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("subcommand", choices=["add", "show", "remove", "run"])
        parser.add_argument("jobhash", nargs="?", help="The job to run, as its line names it.")
        parser.add_argument(trial.FLAG, action="store_true", help=SUPPRESS)

    def needs_state(self, options: Mapping[str, Any]) -> bool:
        return bool(options["subcommand"] != "run" or options["describe"])

    def handle(self, *args: Any, **options: Any) -> None:
        if options["describe"]:
            self.say_json(trial.fingerprints())
            return
        jobs = Jobs()
        if options["subcommand"] == "run":
            if not options["jobhash"]:
                raise CommandError("Name the job to run; `crontab show` lists them.")
            jobs.run(options["jobhash"])
            return

        jobs.read()
        if options["subcommand"] == "show":
            lines, heading = jobs.installed(), "Installed:"
        elif options["subcommand"] == "remove":
            lines, heading = jobs.remove(), "Removed:"
        else:
            warnings = trial.run(jobs.tick_command(trial.FLAG), jobs.variables())
            lines, heading = jobs.add(), "Installed:"
            for warning in warnings + blindness_warnings(read_status(local_only=True).state):
                self.stderr.write(warning, self.style.WARNING)
        if options["verbosity"]:
            absent = "This project has no line in the crontab; `crontab add` installs it."
            self.say("\n".join([heading, *map(str.rstrip, lines)]) if lines else absent)
