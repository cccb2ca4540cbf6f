from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import translation

from envhealth.conf import conf
from envhealth.core.observation import MAX_CAUSE
from envhealth.core.text import shorten
from envhealth.infra import threads
from envhealth.infra.child import Child, exit_as
from envhealth.infra.errors import describe
from envhealth.management.base import EnvhealthCommand
from envhealth.markers.calls.tracking import track
from envhealth.markers.processes import registration, sentences
from envhealth.tick import schedule


class Command(EnvhealthCommand):
    help = "Run a command as a job, and record how it ends: envhealth_run NAME -- COMMAND"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="+", metavar="NAME -- COMMAND")
        parser.add_argument(
            "--habitat",
            action="store_true",
            help="Watch the command as the habitat, and tick while it runs. Give no NAME.",
        )

    def needs_state(self, options: Mapping[str, Any]) -> bool:
        return False

    def handle(self, *args: Any, **options: Any) -> None:
        name, *command = ["", *options["words"]] if options["habitat"] else options["words"]
        if not command:
            raise CommandError(
                "Give a name and a command, as in `envhealth_run backup -- pg_dump`."
            )
        if not options["habitat"]:
            self._try(lambda: track(name).store(is_start=True))
        try:
            child = Child(command)
        except OSError as error:  # with the statuses that a shell gives
            self.stderr.write(last_line := f"{command[0]}: {error.strerror}")
            pid, status = 0, 127 if isinstance(error, FileNotFoundError) else 126
        else:
            pid = child.pid
            if options["habitat"]:
                self._try(partial(self._watch, pid))
            status, last_line = child.wait(), child.last_line

        with translation.override(conf.language):
            cause = shorten(sentences.of_exit(status, last_line), MAX_CAUSE)
        if not options["habitat"]:
            self._try(lambda: track(name).record(cause if status else None))
        elif pid:
            cause = "" if child.was_asked_to_stop else cause
            self._try(partial(registration.note_exit, pid, cause))
        exit_as(status)

    def _watch(self, pid: int) -> None:
        schedule.tick_in_background(schedule.register("", pid, ticks=True, is_command=True))

    def _try(self, record: Callable[[], object]) -> None:
        """Whatever is wrong with envhealth, even a HOME that hangs, the command still runs."""
        try:
            threads.run_within("record", record, conf.timeout)
        except Exception as error:
            self.stderr.write(f"envhealth cannot record this run: {describe(error)}")
