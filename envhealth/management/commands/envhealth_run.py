from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import translation

from envhealth.conf import conf
from envhealth.core.observation import MAX_CAUSE
from envhealth.core.text import shorten
from envhealth.infra import threads
from envhealth.infra.errors import describe
from envhealth.infra.wrapper.child import Child, exit_as
from envhealth.management.base import EnvhealthCommand
from envhealth.markers.calls.tracking import track
from envhealth.markers.processes import sentences
from envhealth.tick.wrapped import WrappedLife

LAST_WORDS = 60  # seconds. What a habitat wrote before then does not explain its end.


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
        exit_as(self._run_habitat(command) if options["habitat"] else self._run_job(name, command))

    def _run_job(self, name: str, command: list[str]) -> int:
        def record(status: int, line: str) -> None:
            self._try(lambda: track(name).record(_cause(status, line) if status else None))

        self._try(lambda: track(name).store(is_start=True))
        try:
            child = Child(command)
        except OSError as error:
            status, line = self._cannot_start(command, error)
            record(status, line)
            return status
        with child:
            status = child.wait()
            record(status, child.error_line())
        return status

    def _run_habitat(self, command: list[str]) -> int:
        life = WrappedLife()
        try:
            child = Child(command)
        except OSError as error:
            status, line = self._cannot_start(command, error)
            self._try(life.fail_to_start)
            self._try(partial(life.note_exit, status, line))
        else:
            with child:
                self._try(partial(life.begin, child.pid))
                status = child.wait(on_stop=lambda: self._try(life.note_stop))
                self._try(partial(life.note_exit, status, child.error_line(within=LAST_WORDS)))
        try:
            life.report_death()
        except Exception as error:
            self._warn(f"envhealth cannot report the end of this run: {describe(error)}")
        return status

    def _cannot_start(self, command: list[str], error: OSError) -> tuple[int, str]:
        """Say why, and return that with the status that a shell would give."""
        self._warn(line := f"{command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126, line

    def _try(self, record: Callable[[], object]) -> None:
        """Whatever is wrong with envhealth, even a HOME that hangs, the command still runs."""
        try:
            threads.run_within("record", record, conf.timeout)
        except Exception as error:
            self._warn(f"envhealth cannot record this run: {describe(error)}")

    def _warn(self, text: str) -> None:
        with suppress(OSError, AttributeError):  # our stderr may be full, or closed
            self.stderr.write(text)


def _cause(status: int, line: str) -> str:
    with translation.override(conf.language):
        return shorten(sentences.of_exit(status, line), MAX_CAUSE)
