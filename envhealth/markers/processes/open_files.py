"""How close the habitat's processes are to their limits of open files.

A process that has run out cannot even record a failed call, so nothing else would show it.
"""

from contextlib import suppress
from typing import NamedTuple

import psutil
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core import bands
from envhealth.core.marker import BuiltinProbe, builtin
from envhealth.core.observation import NOT_MEASURED, Observation
from envhealth.core.text import one_line
from envhealth.markers.scope import current_habitat
from envhealth.words import amounts
from envhealth.words.phrases import trouble_phrases


class _Use(NamedTuple):
    used: int
    limit: int
    process: str


def _use_of(pid: int) -> _Use | None:
    """None if the process has gone, has no limit, or the system does not give it."""
    if not hasattr(psutil.Process, "rlimit"):  # as on macOS
        return None
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        limit, _hard = process.rlimit(psutil.RLIMIT_NOFILE)
        if limit > 0:
            return _Use(process.num_fds(), limit, f"{one_line(process.name())}, pid {pid}")
    return None


def _probe() -> Observation:
    habitat = current_habitat()
    uses = [use for pid in habitat.members() if (use := _use_of(pid))]
    if not uses:
        return Observation(0) if habitat.is_down() else NOT_MEASURED
    fullest = max(uses, key=lambda use: use.used / use.limit)
    facts = fullest._asdict()
    return Observation(
        fullest.used / fullest.limit,
        gettext("%(used)d of the %(limit)d allowed to %(process)s") % facts,
        lasting_cause=gettext("%(process)s, whose limit was %(limit)d") % facts,
    )


OPEN_FILES = builtin(
    "open_files_band",
    _("Open file limit in use"),
    BuiltinProbe(_probe),
    bands=bands.of_share(margin=0.05),
    level=bands.NEARLY_FULL,
    format=amounts.percent,
    advice=_("Restart the process, and look for what it leaves open, or raise its limit."),
    phrases=trouble_phrases(
        _("A process is near its limit of open files"),
        _("A process was near its limit of open files"),
        _("No process is near its limit of open files any more"),
        critical=_("A process is running out of file descriptors"),
    ),
    follows_process=True,
    keeps_last_value=True,
)
