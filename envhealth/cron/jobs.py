"""django-crontab's jobs with the tick added, in lines that are safe for cron and the shell."""

import io
import logging
import os
import re
import tempfile
from contextlib import ExitStack, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.utils.module_loading import import_string
from django_crontab.crontab import Crontab

from envhealth.conf import conf
from envhealth.cron import TICK, table
from envhealth.cron.lines import TickLine, is_job, quote
from envhealth.infra import files
from envhealth.infra.errors import EnvhealthError, summary
from envhealth.markers.calls import jobs, outcomes
from envhealth.markers.calls.tracking import track

logger = logging.getLogger("django_crontab.crontab")  # where a host expects to hear of its jobs


class Jobs(Crontab):  # type: ignore[misc]
    crontab_lines: list[str]

    def __init__(self) -> None:
        with redirect_stdout(io.StringIO()):  # it prints, rather than raises, its complaints
            super().__init__(verbosity=0)
        listed = list(self.settings.CRONJOBS)
        self._tick = next(filter(jobs.is_tick, listed), TICK)
        self._others = jobs.named_cronjobs()
        if len(self._others) < len([job for job in listed if not jobs.is_tick(job)]):
            raise EnvhealthError("Each entry of CRONJOBS needs a schedule and a function.")
        self._executable = str(self.settings.CRONTAB_EXECUTABLE)
        self._manage = Path(getattr(self.settings, "DJANGO_MANAGE_PATH", ""))

    @cached_property
    def _ours(self) -> TickLine:
        return TickLine.ours(self._manage.absolute().parent, self.settings.CRONTAB_COMMENT)

    def read(self) -> None:
        self.crontab_lines = table.read(self._executable)

    def write(self) -> None:
        expected = self.installed()
        table.write(self._executable, self.crontab_lines)
        self.read()
        if self.installed() != expected:
            raise EnvhealthError(
                "crontab accepted the new table but did not keep it; see `crontab -l`."
            )

    def installed(self) -> list[str]:
        ticks = {line: tick for line, tick in self._ticks().items() if self._ours.replaces(tick)}
        scripts = {self._manage, *(tick.folder / self._manage.name for tick in ticks.values())}
        return [
            line
            for line in self.crontab_lines
            if line in ticks or any(is_job(line, self._ours.project, path) for path in scripts)
        ]

    def add(self) -> list[str]:
        self._drop()
        for job in self._others.values():
            self.crontab_lines.append(f"{job[0]} {self._command(job)} # {self._ours.project}\n")
        line = f"{self._tick[0]} {self.tick_command()} # {self._ours.comment}\n"
        self.crontab_lines.append(line)
        self.write()
        for name in self._others:
            outcomes.watch(name)
        return self.installed()

    def remove(self) -> list[str]:
        if removed := self._drop():
            self.write()
            for name in self._others:
                outcomes.unwatch(name)
        return removed

    def run(self, job_hash: str) -> None:
        """django-crontab would hide a failure from both cron and the tick."""
        if job_hash == self._hash(self._tick):
            call_command("envhealth_tick", verbosity=0)
            return
        name = next((n for n, job in self._others.items() if self._hash(job) == job_hash), None)
        if name is None:
            raise EnvhealthError(f"No job has the hash {job_hash}; run `crontab add` again.")
        job = self._others[name]
        arguments = job[2] if len(job) > 2 and not isinstance(job[2], str) else []
        with ExitStack() as stack:
            try:
                if self.settings.LOCK_JOBS:
                    lock = Path(tempfile.gettempdir(), f"django_crontab_{job_hash}.lock")
                    stack.enter_context(files.locked(lock))
            except BlockingIOError:
                logger.warning("The job %s is still running, and is not started again.", name)
                return
            try:
                with track(name):
                    import_string(job[1])(*arguments, **(job[3] if len(job) > 3 else {}))
            except Exception as error:
                logger.exception("The job %s failed.", name)
                raise EnvhealthError(f"The job {name} failed: {summary(error)}") from None

    def tick_command(self, *flags: str) -> str:
        return f"cd {quote(self._manage.absolute().parent)} && {self._command(self._tick, *flags)}"

    def _command(self, job: Any, *flags: str) -> str:
        """Only the tick runs in the project's folder. A host's job stays where cron puts it."""
        manage = self._manage.absolute()
        if not manage.is_file():
            raise EnvhealthError(
                "Cannot find manage.py; set CRONTAB_DJANGO_MANAGE_PATH to its path."
            )
        module = self.settings.DJANGO_SETTINGS_MODULE or os.environ["DJANGO_SETTINGS_MODULE"]
        python = str(self.settings.PYTHON_EXECUTABLE)
        words = [
            f"export FREEANIMA_HOME={quote(conf.home)} &&",
            self.settings.COMMAND_PREFIX,
            quote(python) if Path(python).exists() else python,
            quote(manage.name if job is self._tick else manage),
            f"crontab run {self._hash(job)} --settings={quote(module)}",
            *flags,
        ]
        if not flags:
            words += [_suffix(job), self.settings.COMMAND_SUFFIX]
        return " ".join(filter(None, words))

    def variables(self) -> dict[str, str]:
        """What the crontab's own NAME=value lines give to every job below them."""
        found = (
            re.fullmatch(r"""\s*(\w+)\s*=\s*(["']?)(.*?)\2\s*""", x) for x in self.crontab_lines
        )
        return {match[1]: match[3] for match in found if match}

    def _ticks(self) -> dict[str, TickLine]:
        return {line: tick for line in self.crontab_lines if (tick := TickLine.parse(line))}

    def _drop(self) -> list[str]:
        ours = self.installed()
        self.crontab_lines = [line for line in self.crontab_lines if line not in ours]
        return ours

    def _hash(self, job: Any) -> str:
        return str(self._Crontab__hash_job(job))


def _suffix(job: Any) -> str:
    """An entry is (schedule, function, suffix), or has its arguments before the suffix."""
    if len(job) > 2 and isinstance(job[2], str):
        return job[2]
    return str(job[4]) if len(job) > 4 else ""
