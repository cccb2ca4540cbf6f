"""Finding this project's crontab lines. django-crontab's comment is not unique to a project."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from envhealth.conf import conf
from envhealth.infra.errors import EnvhealthError

_TICK = re.compile(
    r"\s*[^#\s].*? cd (?P<folder>.+?) && export FREEANIMA_HOME=.* crontab run .*"
    r" # (?P<project>.*) \(envhealth (?P<home>\w{8})[^)]*\)\s*"
)


@dataclass(frozen=True)
class TickLine:
    """A tick's crontab line: its project, and a digest of its HOME and instance."""

    folder: Path
    project: str
    home: str

    @classmethod
    def ours(cls, folder: Path, project: str) -> "TickLine":
        place = os.fsencode(f"{conf.home}\0{conf.instance}")
        return cls(folder, project, hashlib.sha256(place).hexdigest()[:8])

    @classmethod
    def parse(cls, line: str) -> "TickLine | None":
        if not (match := _TICK.fullmatch(line)):
            return None
        try:
            (folder,) = shlex.split(match["folder"])
        except ValueError:
            return None
        return cls(Path(folder), match["project"], match["home"])

    @property
    def comment(self) -> str:
        return f"{self.project} (envhealth {self.home})"

    def replaces(self, other: "TickLine") -> bool:
        """A line whose folder no longer exists is ours, from before a move."""
        is_here = same_path(self.folder, other.folder) or not os.path.lexists(other.folder)
        return is_here and (other.project, other.home) == (self.project, self.home)


def is_job(line: str, project: str, manage: Path) -> bool:
    """Whether this is the line of one of this project's CRONJOBS."""
    if line.lstrip().startswith("#") or not line.rstrip().endswith(f" # {project}"):
        return False
    command, found, _ = line.partition(" crontab run ")
    script = Path(command.rpartition(" ")[2])
    is_ours = command.endswith((f" {manage}", f" {quote(manage.absolute())}")) or (
        script.is_absolute() and same_path(script, manage)
    )
    return bool(found) and is_ours


def same_path(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def quote(word: object) -> str:
    """Quote for the shell, and escape %, which cron would turn into a newline."""
    if re.search(r"[\n\r]", text := str(word)):
        raise EnvhealthError(f"A crontab line cannot hold the line break in {text!r}; rename it.")
    return "\\%".join(shlex.quote(part) for part in text.split("%"))
