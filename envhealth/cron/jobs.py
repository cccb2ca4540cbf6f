"""django-crontab's jobs with the tick added, in lines that are safe for cron and the shell."""

import io
import os
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django_crontab.crontab import Crontab

from envhealth.conf import conf
from envhealth.cron import TICK, table
from envhealth.cron.lines import TickLine, is_job
from envhealth.infra.errors import EnvhealthError


class Jobs(Crontab):  # type: ignore[misc]
    crontab_lines: list[str]

    def __init__(self) -> None:
        with redirect_stdout(io.StringIO()):  # it prints, rather than raises, its complaints
            super().__init__(verbosity=0)
        listed = list(self.settings.CRONJOBS)
        self._tick = next(filter(_is_tick, listed), TICK)
        self._others = [job for job in listed if not _is_tick(job)]
        self.settings.CRONJOBS = self._others
        self._executable = str(self.settings.CRONTAB_EXECUTABLE)
        self._manage = Path(getattr(self.settings, "DJANGO_MANAGE_PATH", ""))
        self._ours = TickLine.ours(self._manage.absolute().parent, self.settings.CRONTAB_COMMENT)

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
        self.add_jobs()
        line = f"{self._tick[0]} {self.tick_command()} # {self._ours.comment}\n"
        self.crontab_lines.append(line)
        self.write()
        return self.installed()

    def remove(self) -> list[str]:
        if removed := self._drop():
            self.write()
        return removed

    def run(self, job_hash: str) -> None:
        if job_hash == self._hash(self._tick):
            call_command("envhealth_tick", verbosity=0)  # django-crontab would hide its failure
        elif job_hash in map(self._hash, self._others):
            self.run_job(job_hash)
        else:
            raise EnvhealthError(f"No job has the hash {job_hash}; run `crontab add` again.")

    def tick_command(self, *flags: str) -> str:
        manage = self._manage.absolute()
        if not manage.is_file():
            raise EnvhealthError(
                "Cannot find manage.py; set CRONTAB_DJANGO_MANAGE_PATH to its path."
            )
        module = self.settings.DJANGO_SETTINGS_MODULE or os.environ["DJANGO_SETTINGS_MODULE"]
        python = str(self.settings.PYTHON_EXECUTABLE)
        words = [
            f"cd {_quote(manage.parent)} && export FREEANIMA_HOME={_quote(conf.home)} &&",
            self.settings.COMMAND_PREFIX,
            _quote(python) if Path(python).exists() else python,
            _quote(manage.name),
            f"crontab run {self._hash(self._tick)} --settings={_quote(module)}",
            *flags,
        ]
        if not flags:
            words += [_suffix(self._tick), self.settings.COMMAND_SUFFIX]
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


def _is_tick(job: Any) -> bool:
    return len(job) > 2 and job[1] == TICK[1] and list(job[2]) == TICK[2]


def _suffix(job: Any) -> str:
    return str(job[4]) if len(job) > 4 else ""


def _quote(word: object) -> str:
    """Quote for the shell, and escape %, which cron would turn into a newline."""
    if re.search(r"[\n\r]", text := str(word)):
        raise EnvhealthError(f"A crontab line cannot hold the line break in {text!r}; rename it.")
    return "\\%".join(shlex.quote(part) for part in text.split("%"))
