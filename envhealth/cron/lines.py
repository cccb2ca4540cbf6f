"""Finding this project's crontab lines. django-crontab's comment is not unique to a project."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from envhealth.conf import conf

_TICK = re.compile(
    r"\s*[^#\s].*? cd (?P<folder>.+?) && export FREEANIMA_HOME=.* crontab run .*"
    r" # (?P<project>.*) \(envhealth (?P<home>\w{8})(?:, redis (?P<redis>\w{8}))?\)\s*"
)


@dataclass(frozen=True)
class TickLine:
    """A tick's crontab line: its project, and digests of the HOME and Redis that it uses."""

    folder: Path
    project: str
    home: str
    redis: str | None

    @classmethod
    def ours(cls, folder: Path, project: str) -> "TickLine":
        redis = None
        if conf.cache:
            urls = re.findall(
                r"\w+://(?:[^/]*@)?([^'?,;]*)", str(settings.CACHES[conf.cache]["LOCATION"])
            )
            redis = _digest(urls[0].removesuffix("/0").rstrip("/")) if urls else None
        return cls(folder, project, _digest(conf.home), redis)

    @classmethod
    def parse(cls, line: str) -> "TickLine | None":
        if not (match := _TICK.fullmatch(line)):
            return None
        try:
            (folder,) = shlex.split(match["folder"])
        except ValueError:
            return None
        return cls(Path(folder), match["project"], match["home"], match["redis"])

    @property
    def comment(self) -> str:
        redis = f", redis {self.redis}" if self.redis else ""
        return f"{self.project} (envhealth {self.home}{redis})"

    def is_same_project(self, other: "TickLine") -> bool:
        """A line with our HOME whose folder no longer exists is ours, from before a move."""
        moved = other.home == self.home and _is_gone(other.folder)
        return other.project == self.project and (moved or same_path(self.folder, other.folder))

    def replaces(self, other: "TickLine") -> bool:
        return other.home == self.home and self.is_same_project(other)

    def clashes(self, other: "TickLine") -> bool:
        shared = other.home == self.home or (self.redis is not None and other.redis == self.redis)
        return shared and not self.is_same_project(other) and not _is_gone(other.folder)


def is_job(line: str, project: str, manage: Path) -> bool:
    """Whether this is the line that django-crontab writes for one of this project's CRONJOBS."""
    if line.lstrip().startswith("#") or not line.rstrip().endswith(f" # {project}"):
        return False
    command, found, _ = line.partition(" crontab run ")
    script = Path(command.rpartition(" ")[2])
    is_ours = command.endswith(f" {manage}") or (script.is_absolute() and same_path(script, manage))
    return bool(found) and is_ours


def same_path(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _is_gone(folder: Path) -> bool:
    return not os.path.lexists(folder)


def _digest(place: object) -> str:
    return hashlib.sha256(os.fsencode(f"{place}\0{conf.instance}")).hexdigest()[:8]
