from collections.abc import Callable, Mapping
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import translation

from envhealth.conf import conf
from envhealth.infra import threads
from envhealth.infra.child import Child, exit_as
from envhealth.infra.errors import describe
from envhealth.management.base import EnvhealthCommand
from envhealth.markers.tracking import track
from envhealth.words import causes


class Command(EnvhealthCommand):
    help = "Run a command as a job, and record how it ends: envhealth_run NAME -- COMMAND"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="+", metavar="NAME -- COMMAND")

    def needs_state(self, options: Mapping[str, Any]) -> bool:
        return False

    def handle(self, *args: Any, **options: Any) -> None:
        name, *command = options["words"]
        if not command:
            raise CommandError(
                "Give a name and a command, as in `envhealth_run backup -- pg_dump`."
            )
        self._try(lambda: track(name).store(is_start=True))
        status, last_line = self._run(command)
        with translation.override(conf.language):
            failure = causes.of_exit(status, last_line) if status else None
        self._try(lambda: track(name).record(failure))
        exit_as(status)

    def _run(self, command: list[str]) -> tuple[int, str]:
        """Return its status and its last line of stderr. A failure to start is as in a shell."""
        try:
            child = Child(command)
        except OSError as error:
            self.stderr.write(problem := f"{command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126, problem
        return child.wait(), child.last_line

    def _try(self, record: Callable[[], object]) -> None:
        """Whatever is wrong with envhealth, even a HOME that hangs, the command still runs."""
        try:
            threads.run_within("record", record, conf.timeout)
        except Exception as error:
            self.stderr.write(f"envhealth cannot record this run: {describe(error)}")
